package plugins_test

import (
	"os"
	"slices"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func TestHealthNeedsNoRun(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Configure("terminal: {backend: box}")
	want := func(words ...string) {
		t.Helper()
		summary, backends := must(u.resident.Summary()), must(u.resident.Backends())
		listed := backends[slices.IndexFunc(backends, func(b runtime.BackendInfo) bool { return b.Selected })].Health
		problems := []*abi.Error{summary.Problem, summary.Plugins[0].Health.Problem, listed.Problem, nil}
		if check := must(u.resident.Health(t.Context(), "box"))[0]; !check.OK {
			problems[3] = abi.Errorf(abi.NotConfigured, "%s", check.Detail)
		}
		for i, problem := range problems {
			if (problem == nil) != (words == nil) || (listed.State == "ready") != (words == nil) {
				t.Fatalf("surface %d: want %q, got %v and %+v", i, words, problem, listed)
			}
			if problem != nil {
				fails(t, problem, words...)
			}
		}
	}
	u.add(file(honest, ""))
	want("not enabled")
	succeeds(t, u.manager().Enable(t.Context(), "box", yes))
	want("BOX_PIN is not set", "profile's .env")
	u.Write(u.Profile+"/.env", "BOX_PIN=a-secret-value")
	want()
	u.Write(u.Managed+"/.env", "BOX_PIN=")
	want("BOX_PIN is not set", "ask your administrator")
	succeeds(t, os.Remove(u.Managed+"/.env"))
	u.Write(u.path(), "changed")
	want("has changed")

	succeeds(t, u.manager().Remove(t.Context(), "box"))
	u.enable(file(runsAProgram, ""), plugins.Consent{Programs: []string{"boxctl"}, Ask: yes.Ask})
	want("boxctl is not in PATH")
}
