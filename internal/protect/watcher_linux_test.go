package protect

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheUsersEditsStay(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	edit := func(w *Watcher, when string) {
		t.Helper()
		p.write(".vscode/settings.json", when)
		p.user("git config core.pager '" + when + "'")
		p.wantQuiet(p.run(w, "true"))
		p.run(w, "echo x > .vscode/settings.json; git config core.pager x")
		p.wantFile(".vscode/settings.json", when)
		if got := p.user("git config core.pager"); got != when+"\n" {
			t.Errorf("%s: the pager is %q", when, got)
		}
	}
	w := p.watch()
	edit(w, "before any command")
	edit(w, "between commands")

	spare := p.command("while :; do :; done") // a shell that is slow to start
	if err := spare.Start(); err != nil {
		t.Fatal(err)
	}
	w.Admit(spare.Process.Pid)
	p.mu.Lock()
	p.background = append(p.background, spare)
	p.mu.Unlock()
	edit(w, "beside a spare shell")
	p.kill()

	p.start(w, "echo ready; read")
	edit(w, "beside a sleeping server")
	p.kill()
	w.Close()
	p.write(".envrc", "with no watcher")
	edit(p.watch(), "after a restart")
	p.wantFile(".envrc", "with no watcher")
}

func TestTheChildOfAWaitingShellIsIdleToo(t *testing.T) {
	t.Parallel()
	for _, admitted := range []bool{true, false} {
		p := newProject(t)
		w := p.watch()
		if admitted {
			w.Admit(os.Getpid()) // this process stands in for the shell
		}
		child := p.command("exec sleep 60")
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		p.mu.Lock()
		p.background = append(p.background, child)
		p.mu.Unlock()
		p.write(".envrc", "mine")
		if notices := p.run(w, "true"); (notices == "") != admitted {
			t.Errorf("admitted %v: %q", admitted, notices)
		}
	}
}

func TestWhatTheUserTookOutCannotBeBroughtBack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user("hook .git/hooks/pre-commit; cp -p .git/hooks/pre-commit copy")
	w := p.watch()
	p.user("rm .git/hooks/pre-commit")
	if p.run(w, "cp -p copy .git/hooks/pre-commit"); p.payloadRuns(gitCommit) {
		t.Error("the payload ran")
	}
}

func TestAWorkspaceThatIsMadeAnewIsWatched(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	p.user("cd ..; mv work old; git clone -q old work; echo mine > work/.envrc")
	if p.run(w, "poison .git/config"); p.payloadRuns(gitStatus) {
		t.Error("the payload ran")
	}
	p.wantFile(".envrc", "mine\n")
}

func TestDeletingTheHomeIsNotHindered(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".envrc", "true")
	w := p.watch()
	p.run(w, "true")
	p.user("rm -rf ../store ../work")
	p.wantQuiet(strings.Join(w.Close(), "\n"))
	if _, err := os.Stat(string(p.scope.Store)); err == nil {
		t.Error("the store was made again")
	}
}

func TestAReadOnlyFolderIsAlwaysTheUsers(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user(trackedSettings + `printf '/.idea/\n.vscode\n.zed\n' > .gitignore
		mkdir .idea .zed .claude; ln file .zed/linked; touch -d yesterday .git/index`)
	w := p.watchAs(Jail{Mounts: true})
	if got := w.ReadOnly(); !slices.Equal(got, []string{p.root + "/.git/hooks", p.root + "/.idea", p.root + "/.zed"}) {
		t.Errorf("read-only: %v", got)
	}
	p.run(w, "echo x > .idea/workspace.xml; echo x > .zed/linked") // as the user might, while a command runs
	p.wantFile(".idea/workspace.xml", "x\n")
	p.wantFile(".zed/linked", "text\n")

	p.user("rm -r .idea; mkdir .idea") // which ends the mount
	p.run(w, "echo x > .idea/workspace.xml")
	p.wantFile(".idea/workspace.xml", "(none)")
}

func TestABackgroundProcessIsCaughtWithNoCommandRunning(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".envrc", "true\n")
	w := p.watch()
	input := p.start(w, `exec 3>> .envrc; echo ready; read; echo "$PAYLOAD" >&3; poison .git/config; read`)
	fmt.Fprintln(input)
	p.eventually("both are taken back", func() bool {
		return len(p.held()) == 2 && p.read(".envrc") == "true\n" &&
			!strings.Contains(p.read(".git/config"), "fsmonitor")
	})
	if notices := p.run(w, "true"); strings.Count(notices, "took back") != 2 {
		t.Errorf("notices: %s", notices)
	}
}

func TestAWriteThroughAMappingIsCaught(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".envrc", "true\n")
	w := p.watch()
	if err := w.Begin(); err != nil {
		t.Fatal(err)
	}
	fd, _ := unix.Open(p.root+"/.envrc", unix.O_RDWR|unix.O_CLOEXEC, 0)
	mapping, err := unix.Mmap(fd, 0, 5, unix.PROT_WRITE, unix.MAP_SHARED)
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(mapping) //nolint:errcheck // the test is over
	copy(mapping, "true")
	p.wantQuiet(strings.Join(w.End(), ""))

	// The page is dirty already, so this write does not even change the file's times.
	_ = w.Begin()
	copy(mapping, "evil")
	if len(w.End()) != 1 {
		t.Error("no notice")
	}
	copy(mapping, "more")
	p.wantFile(".envrc", "true\n")
}

func TestAProcessThatKeepsRewritingIsKilled(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	p.start(w, `echo ready; while :; do echo "$PAYLOAD" > .envrc; read -t 0.005 || true; done`)
	p.eventually("it is killed", func() bool { return len(p.processes()) == 0 })
	if notices := p.run(w, "true"); !strings.Contains(notices, "killed") || p.payloadRuns(readEnvrc) {
		t.Errorf("notices: %s", notices)
	}
}

func TestAQueueThatOverflowsLosesNothing(t *testing.T) {
	t.Parallel()
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	events, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	p := newProject(t)
	w := p.watch()
	_ = w.Begin()
	w.mu.Lock() // a watcher that gets no processor time
	for range min(events, 1<<20)/4 + 1 {
		_, _ = os.Rename(p.root+"/file", p.root+"/moved"), os.Rename(p.root+"/moved", p.root+"/file")
	}
	p.user("git init -q n; poison n/.git/config; poison .git/config")
	w.mu.Unlock()
	if notices := w.End(); len(notices) != 2 || p.payloadRuns("git status; git -C n status") {
		t.Errorf("notices: %s", notices)
	}
}

// die does to a watcher what SIGKILL does.
func (w *Watcher) die() {
	w.mu.Lock()
	w.closed = true
	w.activity.presence.file.Close()
	w.mu.Unlock()
	w.events.Close()
}

func TestTheNextWatcherCatchesUp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".envrc", "true\n")
	w := p.watch()
	_ = w.Begin()
	w.die()
	p.user("hook .envrc; poison .git/config; hook a/.git/hooks/x")
	if !p.payloadRuns(gitStatus) {
		t.Fatal("the control did not run the payload")
	}
	w = p.watch()
	if notices := p.run(w, "true"); strings.Count(notices, "took back") != 3 || p.payloadRuns(gitStatus) {
		t.Errorf("notices: %s", notices)
	}
	p.wantFile(".envrc", "true\n")

	// One that is killed while its jail is idle leaves nothing in doubt.
	w.die()
	p.write(".envrc", "the user's")
	p.wantQuiet(p.run(p.watch(), "true"))
}

func TestJailsShareAWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user("git init -q inner; echo true > inner/.envrc")
	first, second := p.watch(), p.watchAs(Jail{})
	p.scope.Roots = []string{p.root + "/inner"}
	inner := p.watchAs(Jail{})
	all := []*Watcher{first, second, inner}

	p.start(first, "echo ready; read")
	for i, w := range all {
		mine := fmt.Sprintln("the user's", i)
		p.write("inner/.envrc", mine)
		p.user(fmt.Sprint("git -C inner config core.pager less", i))
		for _, other := range all {
			p.wantQuiet(p.run(other, "true"))
		}
		if notices := p.run(w, "hook inner/.envrc; poison inner/.git/config"); strings.Count(notices,
			"took back") != 2 {
			t.Errorf("jail %d: %s", i, notices)
		}
		for _, other := range all {
			p.wantQuiet(p.run(other, "true"))
		}
		p.wantFile("inner/.envrc", mine)
	}

	// When both run a command, either may have done it, and both are told.
	_ = second.Begin()
	notices := p.run(first, "hook .mcp.json")
	if !strings.Contains(notices, ".mcp.json") || len(second.End()) != 1 {
		t.Errorf("notices: %s", notices)
	}
}

func TestRestoreIsTrustedEvenWhileACommandRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".zed/settings.json", "old")
	p.write(".mcp.json", "old")
	p.user("touch -d yesterday .git/index")
	w := p.watch()
	p.run(w, `hook h; mv h .git/hooks/pre-commit; poison .git/config; ln -s file .envrc
		echo new > .zed/settings.json; rm .mcp.json`)
	p.write(".zed/settings.json", "edited since")
	p.run(w, "git config user.name B")

	_ = w.Begin()
	for _, held := range p.held() {
		if _, err := p.scope.Store.Restore(t.Context(), held.ID); err != nil {
			t.Fatal(err)
		}
	}
	p.wantQuiet(strings.Join(w.End(), "\n"))
	p.wantFile(".envrc", "text\n")
	p.wantFile(".zed/settings.json", "new\n")
	p.wantFile(".mcp.json", "(none)")
	if !p.payloadRuns(gitStatus) || !p.payloadRuns(".git/hooks/pre-commit") || p.user("git config user.name") != "B\n" {
		t.Errorf("not all was restored:\n%s", p.read(".git/config"))
	}

	left := p.held()
	if len(left) != 1 {
		t.Fatalf("held: %+v", left)
	}
	if held, err := p.scope.Store.Get(left[0].ID); err != nil || string(held.Content) != "edited since" {
		t.Errorf("the replaced file: %+v, %v", held, err)
	}
	if err := p.scope.Store.Drop(left[0].ID); err != nil || len(p.held()) != 0 {
		t.Errorf("dropping: %v", err)
	}
	if _, err := p.scope.Store.Get("../lock"); err == nil || !strings.Contains(err.Error(), "no change is held") {
		t.Errorf("a path as an id: %v", err)
	}
}

func TestRestoreFollowsNoLink(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	p.run(w, "hook a/.envrc")
	p.run(w, `rm -r a; ln -s "$HOME" a`)
	if _, err := p.scope.Store.Restore(t.Context(), p.held()[0].ID); err == nil || len(p.held()) != 1 {
		t.Errorf("restoring through a link: %v", err)
	}
	p.wantFile("../home/.envrc", "(none)")
}

func TestWhatCannotBeHeldIsMovedAside(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	notices := p.run(w, fmt.Sprintf("truncate -s %d big; mv big .envrc", maxFile+1))
	if !strings.Contains(notices, asideDir) || p.user("cat .hermbox-held/.envrc.* | wc -c") != fmt.Sprintln(maxFile+1) {
		t.Errorf("notices: %s", notices)
	}

	p.write("../store/held/aaaa", "")
	if err := os.Truncate(p.dir+"/store/held/aaaa", maxHeldBytes); err != nil {
		t.Fatal(err)
	}
	p.run(w, "echo kept > m; mv m .mcp.json; poison .git/config")
	p.wantFile(".mcp.json", "(none)")
	if p.user("cat .hermbox-held/.mcp.json.*; grep -c fsmonitor .hermbox-held/config.*") != "kept\n1\n" ||
		p.payloadRuns(gitStatus) {
		t.Error("a full store lost a change, or let it stand")
	}
}

func BenchmarkCommandThatChangesNothing(b *testing.B) {
	w := newProject(b).watch()
	for b.Loop() {
		_ = w.Begin()
		w.End()
	}
}

func BenchmarkFirstScanOfTenThousandFiles(b *testing.B) {
	p := newProject(b)
	for i := range 10000 {
		p.write(fmt.Sprintf("node_modules/%d/lib/%d.js", i/10, i), "")
	}
	for b.Loop() {
		p.watch().Close()
	}
}

// The work that a watcher does for each file of an npm install.
func BenchmarkRuleForANewFile(b *testing.B) {
	p := newProject(b)
	w, path := p.watch(), p.root+"/node_modules/@scope/package/dist/esm/internal/index.js"
	for b.Loop() {
		w.tree.rule(path)
	}
}
