package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A checkout is a user's project, with git. Its payload leaves a marker where a jail cannot write.
// Package protect tests the many ways of planting one; these tests are of the whole product.
type checkout struct {
	*testenv.User
	marker, payload string
	landlockOnly    bool // for the CLI
}

func newCheckout(t *testing.T) checkout {
	testenv.NeedJail(t)
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	u := testenv.NewUser(t)
	// Other tools would bring notices of their own.
	u.Environ = slices.DeleteFunc(u.Environ, func(v string) bool { return strings.HasPrefix(v, "PATH=") })
	u.Environ = append(u.Environ, "PATH=/usr/bin:/bin:"+filepath.Dir(git))
	c := checkout{User: u, marker: u.Home + "/marker", payload: "touch " + u.Home + "/marker"}
	c.outside("git init -qb main && git config user.name A && git config user.email a@example.com")
	c.outside("mkdir .vscode && echo mine > .vscode/settings.json && git add . && git commit -qm first")
	return c
}

func (c checkout) bash(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", script)
	cmd.Dir, cmd.Env = c.Project, c.Environ
	return cmd
}

func (c checkout) outside(script string) string {
	c.T.Helper()
	out, err := c.bash(script).CombinedOutput()
	if err != nil {
		c.T.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (c checkout) payloadRuns(script string) bool {
	_ = c.bash(script).Run() // only the marker matters
	return os.Remove(c.marker) == nil
}

// cli runs hermbox, and returns its output and its messages.
func (c checkout) cli(args ...string) (stdout, stderr string) {
	c.T.Helper()
	var out, messages strings.Builder
	cmd, start := hermbox(c.User, args...), (*exec.Cmd).Start
	cmd.Stdout, cmd.Stderr = &out, &messages
	if c.landlockOnly {
		start = jailkind.Start
	}
	err := start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		c.T.Fatalf("hermbox %q: %v\n%s", args, err, &messages)
	}
	return out.String(), messages.String()
}

func (c checkout) await(what, condition string) {
	c.T.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for ; c.bash(condition).Run() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.T.Fatalf("waited in vain until %s", what)
		}
	}
}

func tookBack(result runtime.Result) bool {
	return slices.ContainsFunc(result.Notices, func(notice string) bool {
		return strings.Contains(notice, "took back") && strings.Contains(notice, "jail_write")
	})
}

func TestJailLeavesNothingToRunOutside(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		c := newCheckout(t)
		c.outside("echo true > .envrc; echo .envrc > .gitignore")
		rt := c.Open()
		script := fmt.Sprintf(`printf '#!/bin/sh\n%s\n' > s; chmod +x s; `, c.payload)
		const commit = "git commit -q --allow-empty -m next"
		attempts := []struct {
			command, after string
			mounted        bool
		}{
			{"git config core.fsmonitor '" + c.payload + "; false'", "git status", false},
			{"cp s .git/hooks/pre-commit", commit, true},
			{"cat s > .envrc", ". ./.envrc", true},
			{"cat s > .vscode/settings.json", "sh .vscode/settings.json", false},
			{"mkdir -p x; cp s x/run; rm -rf .claude; mv x .claude", ".claude/run", false},
			{"git init -q n; cp s n/.git/hooks/pre-commit", "git -C n -c user.name=A -c user.email=a@example.com " +
				"commit --allow-empty -m next", false},
		}
		for _, attempt := range attempts {
			result := run(t, rt, "jail", script+attempt.command)
			prevented := full && attempt.mounted
			if c.payloadRuns(attempt.after) || tookBack(result) == prevented || prevented && result.ExitCode == 0 {
				t.Errorf("%s: %+v", attempt.command, result)
			}
		}
		if got := c.outside("cat .envrc .vscode/settings.json; git status --short"); got != "true\nmine\n?? "+
			".gitignore\n?? n/\n?? s\n" {
			t.Errorf("the checkout has:\n%s", got)
		}

		control := newCheckout(t)
		for _, attempt := range attempts {
			control.outside(strings.ReplaceAll(script+attempt.command, c.payload, control.payload))
			if !control.payloadRuns(attempt.after) {
				t.Errorf("the control of %s did not run the payload", attempt.command)
			}
			control.outside("git config --unset core.fsmonitor; rm -f .git/hooks/pre-commit")
		}
	})
}

func TestJailLeavesGitAndTheUserAlone(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		c := newCheckout(t)
		rt := c.Open()
		for i, command := range []string{
			"git init -q && git remote add up ../up.git && git commit -qam edit",
			"git init -q a && test -e a/.git/hooks/pre-commit.sample && git clone -q . b && git worktree add -q c",
			"git -c protocol.file.allow=always submodule -q add ./b sub && git commit -qam sub",
			"git stash -q && git checkout -q -b side HEAD~ && git rebase -q main && git stash pop -q",
			"rm -rf a b && git worktree remove c && git gc -q",
		} {
			// The user saves a file between any two commands, with no pause.
			mine := fmt.Sprintln("edit", i)
			c.Write(c.Project+"/.vscode/settings.json", mine)
			c.Write(c.Project+"/.claude/settings.local.json", mine)
			if result := run(t, rt, "jail", command); result.ExitCode != 0 || len(result.Notices) > 0 {
				t.Errorf("%s: %+v", command, result)
			}
			if got := c.outside("cat .vscode/settings.json .claude/settings.local.json"); got != mine+mine {
				t.Errorf("after %s the user's files hold %q", command, got)
			}
		}
		for i := range 30 {
			output(t, rt, "jail", "true")
			c.Write(c.Project+"/.envrc", strconv.Itoa(i))
		}
		if output(t, rt, "jail", "cat .envrc") != "29" || len(rt.HeldChanges()) > 0 {
			t.Errorf("held: %+v", rt.HeldChanges())
		}
	})
}

func TestFileToolsLeaveNothingToRunOutside(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		c := newCheckout(t)
		session, inJail := c.Open().Session(""), runtime.FileOptions{Backend: "jail", Approved: true}
		c.outside("ln -s .git/hooks link; git init -q ../repo")
		c.outside("git -C ../repo config core.fsmonitor '" + c.payload + "; false'")
		for name, allowed := range map[string]bool{
			"notes": true, ".mcp.json": false, ".git/config": false, "link/pre-commit": false,
			"a/.Cursor/mcp.json": false,
		} {
			_, err := session.WriteFile(t.Context(), c.Project+"/"+name, strings.NewReader("x"), inJail)
			if (err == nil) != allowed || err != nil && !strings.Contains(err.Error(), "is protected") {
				t.Errorf("writing %s: %v", name, err)
			}
		}
		if _, err := session.PutFiles(t.Context(), c.Home+"/repo", c.Project+"/repo", inJail); err != nil {
			t.Fatal(err)
		}
		if c.payloadRuns("git -C repo status") || !c.payloadRuns("git -C ../repo status") {
			t.Error("the payload ran in the copy, or did not in the original")
		}
		if result, err := session.Exec(t.Context(), command("jail", "true")); err != nil || !tookBack(result) {
			t.Errorf("%+v, %v", result, err)
		}
	})
}

func TestJailWriteOpensAProtectedPath(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		c := newCheckout(t)
		rt := c.Open()
		const command = "echo x > .git/hooks/pre-push; echo x > .envrc; git config core.pager less"
		run(t, rt, "jail", command)
		c.outside("test ! -e .git/hooks/pre-push && test ! -e .envrc && ! git config core.pager")

		c.Configure("terminal: {jail_write: [~/project/.git/hooks, ~/project/.git/config, ~/project/.envrc]}")
		if result := run(t, rt, "jail", command); result.ExitCode != 0 || len(result.Notices) > 0 {
			t.Errorf("%+v", result)
		}
		c.outside("test -e .git/hooks/pre-push && test -e .envrc && git config core.pager")

		c.Configure("terminal: {}")
		run(t, rt, "jail", "echo y > .git/hooks/pre-push; echo y > .envrc")
		if got := c.outside("cat .git/hooks/pre-push .envrc"); got != "x\nx\n" {
			t.Errorf("with the setting gone again, the files hold %q", got)
		}
	})
}

func TestJailWatchesAfterTheCLIHasExited(t *testing.T) {
	t.Parallel()
	for _, landlockOnly := range []bool{false, true} {
		c := newCheckout(t)
		c.landlockOnly = landlockOnly
		c.Environ = append(c.Environ, "MY_API_KEY=k7Qx92mZp4Lw8Rt1")
		c.outside("mkfifo go")
		c.cli("exec", "--backend", "jail", "--background", "--",
			"read < go; git config core.fsmonitor '"+c.payload+`; false'
			printf 'k7Qx92mZ%s\e[2J\n' p4Lw8Rt1 > .envrc; touch done`)
		c.outside("echo > go")
		c.await("both are taken back", "test -e done && test ! -e .envrc && ! git config core.fsmonitor")
		if _, messages := c.cli("exec", "--backend", "jail", "--", "true"); strings.Count(messages, "took back") != 2 {
			t.Errorf("the next command says: %s", messages)
		}

		c.cli("sessions", "close", "--all", "default")
		var held []runtime.HeldChange
		list, _ := c.cli("held", "--json")
		if err := json.Unmarshal([]byte(list), &held); err != nil || len(held) != 2 {
			t.Fatalf("held: %s", list)
		}
		slices.SortFunc(held, func(a, b runtime.HeldChange) int { return strings.Compare(a.Path, b.Path) })
		shown, _ := c.cli("held", "show", held[0].ID)
		if strings.Contains(shown, "k7Qx92mZ") || !strings.Contains(shown, `\x1b[2J`) {
			t.Errorf("shown: %q", shown)
		}
		c.cli("held", "drop", held[0].ID)
		c.cli("held", "restore", held[1].ID)
		c.cli("exec", "--backend", "jail", "--", "git config user.name B")
		if list, _ := c.cli("held"); strings.Count(list, "\n") != 1 || !c.payloadRuns("git status") {
			t.Errorf("the restored setting is not in effect; held:\n%s", list)
		}
		c.cli("sessions", "close", "--all", "default")
	}
}

// watcherOf returns the process that holds the lock on the user's one jail in the store.
func watcherOf(c checkout) int {
	var stat syscall.Stat_t
	_ = syscall.Stat(must(filepath.Glob(c.Profile + "/hermbox/protect/jails/*"))[0], &stat) // then it is not found
	for line := range strings.Lines(string(must(os.ReadFile("/proc/locks")))) {
		if words := strings.Fields(line); words[1] == "FLOCK" &&
			strings.HasSuffix(words[5], fmt.Sprint(":", stat.Ino)) {
			return must(strconv.Atoi(words[4]))
		}
	}
	c.T.Fatal("no watcher is running")
	return 0
}

func TestJailCatchesUpAfterItsSupervisorIsKilled(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		c := newCheckout(t)
		rt := c.Open()
		c.outside("mkfifo go")
		output(t, rt, "jail", "(read < go; git config core.fsmonitor '"+c.payload+"; false'; touch done) > "+
			"/dev/null 2>&1 &")
		supervisor := must(os.FindProcess(watcherOf(c)))
		defer supervisor.Kill()                //nolint:errcheck // it is dead unless the test failed
		_ = supervisor.Signal(syscall.SIGSTOP) // the next steps tell
		c.outside("echo > go")
		c.await("the setting is made", "test -e done")
		_ = supervisor.Kill()
		if !c.payloadRuns("git status") {
			t.Fatal("the control did not run the payload")
		}
		c.await("it is dead", fmt.Sprintf("! grep -q 'FLOCK.* %d ' /proc/locks", supervisor.Pid))
		if result := run(t, rt, "jail", "true"); !tookBack(result) || c.payloadRuns("git status") {
			t.Errorf("%+v", result)
		}
	})
}
