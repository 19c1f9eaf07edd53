package tests

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/runtime"
)

func TestSubstitutionIsKilledAtTheTimeoutIfHermboxDies(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"local", "duplex", "simple"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			transport, backend := abi.Transport(name), fakebackend.Name
			if name == "local" {
				transport, backend = abi.Duplex, name
			}
			r := newFakeRemote(t, transport)
			if root := os.Getenv("DOOMED_ROOT"); root != "" {
				r.fake = fakebackend.New(transport, root)
				doomed := command(backend, `: > >(cat; sleep 0.3; echo $BASHPID; sleep 300)`)
				doomed.Timeout, doomed.Stdout = 4*time.Second, os.Stdout
				must(r.rt().Session("").Exec(t.Context(), doomed))
				return
			}
			r.outliveHermbox(t, "PATH="+os.Getenv("PATH"))
		})
	}
}

func TestSlowReaderBringsNoNoticeOfHeldOutput(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		for _, backend := range []string{"local", fakebackend.Name} {
			size := 0
			slowly := command(backend, `head -c 300000 /dev/zero`)
			slowly.Raw, slowly.Stdout = true, onWrite(func(p []byte) error {
				size += len(p)
				time.Sleep(time.Duration(len(p)) * 5 * time.Microsecond)
				return nil
			})
			result := must(r.rt().Session(backend).Exec(t.Context(), slowly))
			if size != 300000 || strings.Contains(strings.Join(result.Notices, "\n"), "still holds") {
				t.Errorf("%s: got %d bytes and %+v", backend, size, result)
			}
		}
	})
}

func TestCutConnectionDuringASubstitutionIsAnError(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Duplex)
	result := r.exec(runtime.Command{
		Text: `: > >(cat; sleep 0.3; echo first; sleep 2; echo second)`,
		Stdout: onWrite(func([]byte) error {
			r.fake.Cut()
			return nil
		}),
	})
	if !failedWith(result, abi.Unreachable) {
		t.Errorf("got %+v", result)
	}
	r.awaitNothingLeft(t)
}
