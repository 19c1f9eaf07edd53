//go:build unix

package conformance_test

import (
	"context"
	"errors"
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
			err := conformance.Run(t.Context(), rt, fakebackend.Name, func(name string, _ error) { t.Errorf("%q was tried", name) })
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: want an error with %q, got %v", transport, want, err)
			}
			if sessions, _ := rt.Sessions(); len(sessions) > 0 || b.Cleanups.Load() == 0 {
				t.Errorf("%s, %s: %d sessions are left, after %d cleanups", transport, want, len(sessions), b.Cleanups.Load())
			}
		}
	}
}

func TestStoppedSuiteCleansUp(t *testing.T) {
	u := testenv.NewUser(t)
	b := fakebackend.New(abi.Duplex, u.Root)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var results []error
	err := conformance.Run(ctx, u.Open(b), fakebackend.Name, func(_ string, err error) {
		results = append(results, err)
		stop()
	})
	left, _ := os.ReadDir(b.Temp)
	if !errors.Is(err, context.Canceled) || len(results) != 1 || results[0] != nil || len(left) > 0 || b.Cleanups.Load() != 1 {
		t.Errorf("got %v, results %v, files %v and %d cleanups", err, results, left, b.Cleanups.Load())
	}
}
