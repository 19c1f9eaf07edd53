package tests

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

func TestJailWorksInWorktreesAndSubmodules(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	jailkind.Both(t, func(t *testing.T, _ bool) {
		u := jailUser(t)
		u.Write(u.Home+"/.gitconfig", "[user]\nname = A\nemail = a@example.com\n[protocol \"file\"]\nallow = always\n")
		u.Write(u.Project+"/file", "")
		outside := func(text string) string {
			cmd := exec.Command("sh", "-ec", text)
			cmd.Env, cmd.Dir = u.Environ, u.Project
			return strings.TrimSpace(string(must(cmd.Output())))
		}
		outside(`git init -q ../library; git -C ../library commit -q --allow-empty -m first
			git init -q; git submodule -q add ../library sub; git add .; git commit -qm first
			git worktree add -q ../one; git worktree add -q ../two; git -C ../two submodule -q update --init`)

		for _, dir := range []string{"project", "project/sub", "one", "two/sub"} {
			options := u.Options()
			options.Dir = u.Home + "/" + dir
			rt := u.OpenWith(options)
			output(t, rt, "jail", "echo x >new && git add new && git commit -qm "+dir)
			output(t, rt, "jail", "git status && git worktree prune && git gc -q")
			if got := outside("git -C ../" + dir + " log -1 --format=%s"); got != dir {
				t.Errorf("%s: the last commit is %q", dir, got)
			}
			if result := run(t, rt, "jail", "cat "+u.Project+"/file"); (result.ExitCode == 0) != (dir == "project") {
				t.Errorf("reading the main checkout from %s: %+v", dir, result)
			}
		}
		outside("git -C ../one status; git -C ../two status") // neither was pruned
	})
}
