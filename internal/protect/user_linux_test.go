package protect

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnEditBesideAWaitingCommandStays(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	input := p.start(w, `echo ready; read; echo "$PAYLOAD" > .envrc; read`)
	_ = w.Begin() // the script is now a command that has not ended
	p.eventually("the command is seen to wait", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !w.activity.ranSince(w.tree.drained)
	})
	p.write(".mcp.json", "mine")
	p.eventually("the edit is judged", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.trust.identity(p.root+"/.mcp.json") != "" || len(p.held()) > 0
	})
	p.wantFile(".mcp.json", "mine")

	fmt.Fprintln(input)
	p.eventually("the command's own is taken back", func() bool { return len(p.held()) > 0 })
	if notices := w.End(); len(notices) != 1 || p.payloadRuns(readEnvrc) {
		t.Errorf("notices: %s", notices)
	}
}

func TestEditsLongAfterAJailWasKilledStay(t *testing.T) {
	t.Parallel()
	for silence, want := range map[time.Duration]string{time.Hour: "edited", time.Second: "(none)"} {
		p := newProject(t)
		w := p.watch()
		_ = w.Begin()
		w.die()
		if err := os.Chtimes(w.activity.presence.path, time.Time{}, time.Now().Add(-silence)); err != nil {
			t.Fatal(err)
		}
		p.write(".envrc", "edited")
		p.watch()
		p.wantFile(".envrc", want)
	}
}

func TestNoMarkOutlastsTheJails(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user(trackedSettings + "git checkout -q -b other; echo two > .vscode/settings.json; commit; git checkout -q main")
	wantStatus := func(when, want string) {
		t.Helper()
		if got := strings.TrimSpace(p.user("git status --porcelain")); got != want {
			t.Errorf("%s, the status is %q", when, got)
		}
	}
	const modified = "M .vscode/settings.json"
	first, second := p.watch(), p.watchAs(Jail{})
	p.run(first, "git checkout -q other")
	first.Close()
	wantStatus("while one jail is left", "")
	second.Close()
	wantStatus("with no jail", modified)

	w := p.watch()
	wantStatus("in the next jail", "")
	w.Close()
	p.write(".vscode/settings.json", "the user's")
	wantStatus("after an edit", modified)
	p.watch()
	wantStatus("in the jail after an edit", modified)
}

func TestAFolderOfIgnoredFilesIsMounted(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("../home/ignore", "**/.claude/settings.local.json\n")
	p.write(".gitignore", ".vscode/*\n.zed/*\n!.zed/tasks.json\n*.log\n")
	p.user(`git config --global core.excludesFile '~/ignore'; mkdir -p .claude .vscode/a .zed .cursor .codex
		touch .claude/settings.local.json .vscode/a/b .zed/{settings,tasks}.json .cursor/{a.log,mcp.json}`)
	want := []string{p.root + "/.claude", p.root + "/.git/hooks", p.root + "/.vscode"}
	if got := p.watchAs(Jail{Mounts: true}).ReadOnly(); !slices.Equal(got, want) {
		t.Errorf("read-only: %v", got)
	}
}

func TestOneMountEndsAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user("echo .idea > .gitignore; mkdir .idea")
	w := p.watchAs(Jail{Mounts: true})
	p.user("rmdir .idea")
	p.run(w, "hook .git/hooks/pre-commit; hook .idea/x") // the user can do the first, and a command the second
	if p.wantFile(".idea/x", "(none)"); !p.payloadRuns(gitCommit) {
		t.Error("the user's hook was taken back")
	}
}

func TestAMountThatHasJustMovedVouchesForNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watchAs(Jail{Mounts: true})
	_ = w.Begin()
	w.mu.Lock() // a watcher that is in the middle of a pass
	c := change{since: w.tree.drained, noticed: time.Now()}
	p.user("mv .git old; cp -r old .git; hook .git/hooks/pre-commit")
	err := w.check(p.root+"/.git/hooks/pre-commit", c, true)
	w.mu.Unlock()
	if w.End(); err != nil || p.payloadRuns(gitCommit) {
		t.Errorf("the payload ran, or: %v", err)
	}
}

func TestAHiddenFileIsNotMovedIntoSight(t *testing.T) {
	t.Parallel()
	for _, hidden := range []bool{true, false} {
		p := newProject(t)
		p.write("secrets/config", "a password")
		if hidden {
			p.scope.Hidden = []string{p.root + "/secrets"}
		}
		w := p.watch()
		p.user(fmt.Sprint("mkdir ../store/held; truncate -s ", maxHeldBytes, " ../store/held/aaaa"))
		p.run(w, "mkdir n; echo 'gitdir: ../secrets' > n/.git")
		if got := p.user("cat .hermbox-held/* 2>/dev/null || true"); (got == "") != hidden {
			t.Errorf("hidden %v: commands can read %q", hidden, got)
		}
	}
}
