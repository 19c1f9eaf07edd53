package tests

import (
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func openIn(u *testenv.User, dir string) *runtime.Runtime {
	options := u.Options()
	options.Dir = dir
	return u.OpenWith(options)
}

func TestRemovingGitDoesNotWidenTheWorkspace(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		u := jailUser(t)
		for _, file := range []string{".git/HEAD", "private", "inner/.git/HEAD", "inner/src/file", "plain/file"} {
			u.Write(u.Project+"/"+file, "ref: refs/heads/main\n")
		}
		read := "cat " + u.Project + "/private"
		rt := openIn(u, u.Project+"/inner/src")
		output(t, rt, "jail", "rm ../.git/HEAD")
		for _, rt := range []*runtime.Runtime{rt, openIn(u, u.Project+"/inner")} {
			result := run(t, rt, "jail", read)
			if result.ExitCode == 0 {
				t.Errorf("the outer checkout was opened: %+v", result)
			}
			wantWords(t, strings.Join(result.Notices, "\n"), "is no longer a git checkout")
			output(t, rt, "jail", "touch "+u.Project+"/inner/new")
		}
		output(t, openIn(u, u.Project+"/plain"), "jail", read)
	})
}

func TestLinkInPlaceOfTheLaunchDirectoryIsNotFollowed(t *testing.T) {
	t.Parallel()
	u := jailUser(t)
	for _, file := range []string{"project/.git/HEAD", "project/sub/file", "project/real/file", "other/private"} {
		u.Write(u.Home+"/"+file, "ref: refs/heads/main\n")
	}
	rt := openIn(u, u.Project+"/sub")
	output(t, rt, "jail", "cd .. && rm -r sub && ln -s real sub")
	output(t, rt, "jail", "ln -sfn ../other "+u.Project+"/sub") // a link within the workspace does no harm
	read := "cat " + u.Home + "/other/private"
	result, err := rt.Session("").Exec(t.Context(), command("jail", read))
	if err == nil || !strings.Contains(err.Error(), "which commands can change") {
		t.Errorf("got %+v, %v", result, err)
	}

	if err := os.Symlink("other", u.Home+"/users-own"); err != nil {
		t.Fatal(err)
	}
	output(t, openIn(u, u.Home+"/users-own"), "jail", read)
}
