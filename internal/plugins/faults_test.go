package plugins_test

import (
	"errors"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
)

func TestManagerHonoursTheRuntimesFaults(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add(file(honest, ""))
	host := plugins.Host{Config: must(u.cli.Config()), Fits: func(abi.Manifest) error { return nil }}
	if status := plugins.NewManager(host).List()[0]; status.State != "disabled" {
		t.Fatalf("without a fault: %+v", status)
	}

	fault := errors.New("its keys collide")
	host.Faults = map[string]error{"box": fault}
	manager := plugins.NewManager(host)
	if status := manager.List()[0]; status.State != "broken" || !errors.Is(status.Problem, fault) {
		t.Errorf("with a fault: %+v", status)
	}
	if err := manager.Enable(t.Context(), "box", yes); !errors.Is(err, fault) {
		t.Errorf("enabling it: %v", err)
	}
}
