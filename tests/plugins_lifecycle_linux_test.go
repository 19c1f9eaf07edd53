package tests

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/testing/acmebox"
)

func buildBrokenbox(a author) string {
	module := a.Project + "/brokenbox.wasm"
	a.hermbox("plugins", "build", must(filepath.Abs("../internal/testing/brokenbox")), "-o", module)
	return module
}

func TestEachBrokenPluginFailsItsCheck(t *testing.T) {
	t.Parallel()
	module := buildBrokenbox(newAuthor(t))
	for fault, want := range map[string]struct{ check, complaint string }{
		"none":              {"lifecycle", ""},
		"does-nothing":      {"destroys the sandbox's files", "is in the next sandbox"},
		"abandons":          {"gone is reported", "still runs"},
		"wipes":             {"keeps its files", "was lost"},
		"leaves-processes":  {"ends the sandbox's processes", "still runs"},
		"never-gone":        {"gone is reported", "must return sandbox_gone"},
		"recreates-quietly": {"gone is reported", "nobody was told"},
		"fails-when-gone":   {"gone is no error", "could not be deleted"},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			a := newAuthor(t)
			server := must(acmebox.Start("127.0.0.1:0", pluginToken, t.TempDir()))
			t.Cleanup(server.Close)
			a.Write(a.Profile+"/.env", "BROKENBOX_TOKEN="+pluginToken)
			status := min(len(want.complaint), 1)
			stdout, _ := a.exits(status, hermbox(a.User, "plugins", "test", module, "--json", "--run", want.check,
				"--set", "url="+server.URL, "--set", "fault="+fault))
			var result struct {
				Checks []struct{ Name, Detail string }
			}
			noError(t, json.Unmarshal([]byte(stdout), &result))
			if fault == "none" && len(result.Checks) != len(conformance.LifecycleCases()) {
				t.Errorf("--run chose %+v", result.Checks)
			}
			if got := result.Checks[0]; !strings.HasPrefix(got.Name, "lifecycle") || !strings.Contains(got.Detail, want.complaint) {
				t.Errorf("want a complaint with %q, got %+v", want.complaint, result.Checks)
			}
		})
	}
}

func TestPluginsTestEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	a := newAuthor(t)
	a.Write(a.Profile+"/.env", "BROKENBOX_TOKEN="+pluginToken)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			return
		}
		_ = json.NewDecoder(r.Body).Decode(new(any)) // or the server would not see the hang-up
		<-r.Context().Done()
	}))
	defer silent.Close()
	module := buildBrokenbox(a)
	_, stderr := a.exits(1, hermbox(a.User, "plugins", "test", module, "--timeout", "3", "--set", "url="+silent.URL))
	if !strings.Contains(stderr, "--timeout") {
		t.Errorf("got %s", stderr)
	}
	for pattern, complaint := range map[string]string{"(": "missing closing", "no such check": "matches no check"} {
		if _, stderr := a.exits(2, hermbox(a.User, "plugins", "test", module, "--run", pattern)); !strings.Contains(stderr, complaint) {
			t.Errorf("--run %q: %s", pattern, stderr)
		}
	}
}

func TestCloudLifecycle(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) { keepsItsLifecycle(t, c.rt(), c.backend) })
}

// The cluster has a volume for one claim only.
func TestKubernetesLifecycle(t *testing.T) {
	keepsItsLifecycle(t, newKubernetesUser(t, "container_persistent: false").Open(), "kubernetes")
}

func TestModalLifecycle(t *testing.T) { keepsItsLifecycle(t, newModalUser(t).rt, "modal") }

func TestSingularityLifecycle(t *testing.T) {
	t.Parallel()
	keepsItsLifecycle(t, newSingularityUser(t).Open(), "singularity")
}

func TestDockerConformsInItsLifecycle(t *testing.T) {
	t.Parallel()
	keepsItsLifecycle(t, newDockerUser(t).rt, "docker")
}
