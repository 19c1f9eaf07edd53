package tests

import (
	"testing"

	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func conform(t *testing.T, rt *runtime.Runtime, backend string) {
	// A case closes its sessions, and the last to close would stop the others' sandbox.
	if _, err := rt.Session("anchor").Exec(t.Context(), runtime.Command{Backend: backend}); err != nil {
		t.Fatal(err)
	}
	for _, c := range conformance.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			if err := c.Run(t.Context(), rt, backend); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLocalConforms(t *testing.T) {
	conform(t, testenv.NewUser(t).Open(), "local")
}

func TestJailConforms(t *testing.T) {
	testenv.NeedJail(t)
	conform(t, testenv.NewUser(t).Open(), "jail")
}
