package backend

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

type named struct {
	Backend
	name string
}

func (n named) Manifest() abi.Manifest { return abi.Manifest{Name: n.name} }

func TestReservedNamesAreForBuiltInBackends(t *testing.T) {
	for _, name := range reserved {
		var r Registry
		if err := r.Register(named{name: name}, Installed); err == nil || !strings.Contains(err.Error(), "reserved") {
			t.Errorf("installing %s: %v", name, err)
		}
		if err := r.Register(named{name: name}, Bundled); err != nil {
			t.Errorf("bundling %s: %v", name, err)
		}
	}
}

func TestNames(t *testing.T) {
	var r Registry
	for _, name := range []string{"", "Docker", "a b", "../x", "a.b", "1st", "_x", "lοcal", strings.Repeat("a", 33)} {
		if r.Register(named{name: name}, Installed) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	if err := r.Register(named{name: "acme_2"}, Installed); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Lookup("ACME_2"); err != nil {
		t.Error(err)
	}
	if _, err := r.Lookup("acme"); err == nil || !strings.Contains(abi.AsError(err).Hint, "acme_2") {
		t.Errorf("an unknown name gave %#v", err)
	}
}

func TestOneOfManyRacersGetsAName(t *testing.T) {
	var r Registry
	var winners atomic.Int32
	var racers sync.WaitGroup
	for i := range 64 {
		racers.Go(func() {
			if r.Register(named{name: fmt.Sprint("name", i%4)}, Installed) == nil {
				winners.Add(1)
			}
			r.All()
		})
	}
	racers.Wait()
	if winners.Load() != 4 || len(r.All()) != 4 {
		t.Errorf("%d registrations succeeded, and %d are listed", winners.Load(), len(r.All()))
	}
}
