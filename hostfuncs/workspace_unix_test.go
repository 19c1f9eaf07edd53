//go:build unix

package hostfuncs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

func TestWorkspaceIsOnlyForASandboxAndNeverALink(t *testing.T) {
	r := withProgram(t, `printf %s "$1"`, "{workspace}")
	project := must(filepath.EvalSymlinks(t.TempDir())) + "/project"
	r.Sandbox.Workspace = project
	if got := must(r.start().Run("run")).Stdout; got != project {
		t.Errorf("the program got %q, want %q", got, project)
	}

	if err := os.Symlink(t.TempDir(), project); err != nil {
		t.Fatal(err)
	}
	_, err := r.start().Run("run")
	wantError(t, err, abi.Denied, "leads through a link")

	r.Sandbox.Dir = ""
	_, err = r.start().Run("run")
	wantError(t, err, abi.Invalid, "without a sandbox")
}

func TestSettingNamedWorkspaceKeepsItsPlaceholder(t *testing.T) {
	r := withProgram(t, `printf %s "$1"`, "{workspace}")
	r.Manifest.Settings = map[string]abi.Setting{"workspace": {Type: "string"}}
	r.Sandbox.Workspace = "/project"
	r.set("workspace", "team")
	if got := must(r.start().Run("run")).Stdout; got != "team" {
		t.Errorf("the program got %q", got)
	}
	r.set("workspace", "")
	_, err := r.start().Run("run")
	wantError(t, err, abi.NotConfigured, "terminal.acme_workspace has no value")
}
