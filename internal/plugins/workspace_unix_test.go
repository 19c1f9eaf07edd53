//go:build unix

package plugins_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

var (
	mountsTheProject = edit(runsAProgram, `"{image}"`, `"{workspace}"`)
	hasOwnWorkspace  = edit(runsAProgram, "image", "workspace")
	allowsBoxctl     = plugins.Consent{Ask: yes.Ask, Programs: []string{"boxctl"}}
)

func TestUpdateThatMountsTheProjectIsWider(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	saysItMounts := func(r *plugins.Report) bool { return strings.Contains(strings.Join(r.Can, "\n"), "mount your project") }
	// The two have the same template, word for word.
	before, after := file(hasOwnWorkspace, "one"), file(mountsTheProject, "two")
	u.enable(before, allowsBoxctl)
	report := u.manager().Audit(after, before)
	if !slices.Equal(report.Changes.Wider, []string{"mounts your project"}) || !saysItMounts(report) {
		t.Errorf("the update is wider by %q, and can %q", report.Changes.Wider, report.Can)
	}
	if saysItMounts(u.manager().Audit(before, nil)) {
		t.Error("a setting named workspace is taken for a mount")
	}
	fails(t, u.install(after, plugins.InstallOptions{}), "asks for more")
}

func TestTemplateCannotNameAPathWithinTheProject(t *testing.T) {
	t.Parallel()
	for text, refused := range map[string]bool{mountsTheProject: true, hasOwnWorkspace: false} {
		_, err := manifest.Parse([]byte(edit(text, "{workspace}", "{workspace}/.git")))
		if refused {
			fails(t, err, "could make it a link")
		} else {
			succeeds(t, err)
		}
	}
}

// startedIn returns what stops a command of a hermbox that is started in dir. Past the host's checks, that is "ran".
func (u *user) startedIn(dir string) error {
	succeeds(u.T, os.MkdirAll(dir, 0o755))
	options := u.Options()
	options.Dir = dir
	_, err := u.OpenWith(options).Session("").Exec(u.T.Context(), runtime.Command{Backend: "box", Text: "true"})
	return err
}

func TestMountedProjectIsChecked(t *testing.T) {
	t.Parallel()
	joins := edit(mountsTheProject, "{workspace}", "--bind={workspace}:{workspace}")
	for name, text := range map[string]string{"alone": mountsTheProject, "joined": joins, "setting": hasOwnWorkspace} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.enable(file(text, "one"), allowsBoxctl)
			fails(t, u.startedIn(u.Project), "ran one")
			succeeds(t, os.Mkdir(u.Home+"/private", 0o755))
			succeeds(t, os.Symlink(u.Home+"/private", u.Project+"/planted"))
			succeeds(t, os.Symlink(u.Project, u.Home+"/own"))
			for dir, want := range map[string]string{
				u.Home:                 "holds your home",
				u.Root:                 "holds your home",
				u.Profile + "/skills":  "secrets or policy",
				u.Managed:              "secrets or policy",
				u.Project + "/planted": "start hermbox there by that path",
				u.Home + "/own":        "ran one",
				u.Home + "/a,b":        "could misread",
			} {
				if name == "setting" || name == "alone" && want == "could misread" {
					want = "ran one"
				}
				fails(t, u.startedIn(dir), want)
			}
		})
	}
}
