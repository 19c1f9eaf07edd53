//go:build unix

package conformance_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime/backend"
)

type broken struct {
	*fakebackend.Backend
	output string
	err    error
}

func (b broken) Execute(_ context.Context, _ backend.Sandbox, command backend.Command) (int, error) {
	_, _ = io.WriteString(command.Files[1], b.output)
	return 0, b.err
}

func TestBrokenBackendIsExplainedAndCleanedUp(t *testing.T) {
	for _, transport := range []abi.Transport{abi.Duplex, abi.Simple} {
		for want, b := range map[string]broken{
			"bad token":          {err: abi.Errorf(abi.Denied, "bad token")},
			"no such sandbox":    {err: abi.Errorf(abi.SandboxGone, "no such sandbox")},
			`it printed "/home"`: {output: "/home\n"},
			`it printed ""`:      {},
		} {
			u := testenv.NewUser(t)
			b.Backend = fakebackend.New(transport, u.Root)
			rt := u.Open(b)
			err := conformance.Cases()[0].Run(t.Context(), rt, fakebackend.Name)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: want an error with %q, got %v", transport, want, err)
			}
			if sessions, _ := rt.Sessions(); len(sessions) > 0 || b.Cleanups.Load() == 0 {
				t.Errorf("%s, %s: %d sessions are left, after %d cleanups", transport, want, len(sessions), b.Cleanups.Load())
			}
		}
	}
}

func TestCaseCleansUp(t *testing.T) {
	u := testenv.NewUser(t)
	b := fakebackend.New(abi.Duplex, u.Root)
	err := conformance.Cases()[0].Run(t.Context(), u.Open(b), fakebackend.Name)
	if left, _ := os.ReadDir(b.Temp); err != nil || len(left) > 0 || b.Cleanups.Load() != 1 {
		t.Errorf("got %v, files %v and %d cleanups", err, left, b.Cleanups.Load())
	}
}
