//go:build linux

package checkpoint

import (
	"fmt"
	"os"
	"testing"
	"time"
)

func TestUndoKeepsWhatWasMovedOntoAHeldPath(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ command, kept string }{
		{`mv dist/d src/s`, "src/s.moved-in"},
		{`mv large src/s`, "src/s.moved-in"},
		{`rm -r src; mv dist src`, "src/d"},
		{`echo new >dist/new; mv dist/new src/s`, ""},
		{`mv other src/s`, ""},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{FileSize: 1000}, `echo /dist >.gitignore; mkdir dist src; echo s >src/s
				echo precious >dist/d; { echo precious; seq 500; } >large; echo other >other`)
			p.waitForTheClock()
			before := p.snapshot()
			p.run(c.command)
			after := p.snapshot()
			kept := p.undo().Kept
			if c.kept == "" {
				equal(t, "after the undo", p.snapshot(), before)
				return
			}
			equal(t, "contents", p.sh(`cat src/s; head -1 `+c.kept), "s\nprecious")
			equal(t, "the last notice", p.omissions(kept[len(kept)-1:]), []string{c.kept + ": " + string(MovedIn)})
			p.redo()
			equal(t, "after the redo", p.snapshot(), after)
		})
	}
}

// Under `hermbox run` no checkpoint is taken between commands.
func TestARenameOfWhatAnEarlierCommandMadeIsTakenBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{FileSize: 1000}, `echo /dist >.gitignore`)
	p.run(`mkdir dist; echo d >dist/d; seq 500 >large`)
	before := p.snapshot()
	p.waitForTheClock()
	check(t, p.withLock(p.ctx, func(w *locked) error {
		now, err := os.Stat(p.base)
		check(t, err)
		w.markSeen(Scan{Cause: Cause{Kind: Command}}, now.ModTime().Add(seenMargin))
		return nil
	}))
	p.sh(`mv dist backup; mv large renamed`)
	p.record(Command)
	p.undo()
	equal(t, "after the undo", p.snapshot(), before)

	old := time.Now().Add(-time.Hour)
	for _, skip := range [][]string{nil, {p.root + "/log"}} {
		check(t, os.Chtimes(p.file(quietFile), old, old))
		_, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: Command}, Skip: skip})
		check(t, err)
		mark, err := os.Stat(p.file(quietFile))
		check(t, err)
		equal(t, "whether a command's checkpoint has seen all", mark.ModTime().After(old.Add(time.Minute)), skip == nil)
	}
}

func TestUndoingHugeFilesCostsNoHistory(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{FileSize: 1000, StoreSize: 1 << 20}, "")
	p.run(`echo work >f`)
	lost := p.run(`rm f`)
	p.run(`for i in {1..6}; do head -c 200K /dev/urandom >huge$i; done`)
	equal(t, "files kept", len(p.undo().Kept), 5)
	p.record(Outside)
	p.redo()
	_, err := p.Undo(p.ctx, UndoRequest{ID: lost.ID})
	check(t, err)
	equal(t, "files", p.sh(`cat f; ls huge* | wc -l`), "work\n6")
}

func TestAFloodOfNewFilesGivesWayBeforeTheDaysWork(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	p := newProject(t, Limits{StoreSize: limit}, "")
	first := p.snapshot()
	p.run(`echo work >f`)
	lost := p.run(`rm f`)
	for i := range 8 {
		p.run(fmt.Sprintf(`rm -rf flood*; mkdir flood%d; head -c 500K /dev/urandom | split -b 50K - flood%[1]d/`, i))
	}
	if size := p.storeSize(); size > limit*11/10 {
		t.Errorf("the store takes %d bytes", size)
	}
	equal(t, "what the last command's undo keeps", p.omissions(p.undo().Kept), nil)
	dropped := 0
	for range 7 {
		dropped += len(p.undo().Kept)
	}
	if dropped == 0 {
		t.Error("no undo said that files were dropped")
	}
	equal(t, "the next undo", p.undo().Target.ID, lost.ID)
	equal(t, "the work", p.sh(`cat f`), "work")
	p.undo()
	equal(t, "the tree", p.snapshot(), first)
}

func TestCopiesThatAPowerCutEmptiedAreMadeAgain(t *testing.T) {
	t.Parallel()
	for _, others := range []string{"a", "{1..300}"} { // loose, and in a pack
		p := newProject(t, Limits{}, `touch `+others+`; echo small >small; seq 99999 >large`)
		before := p.snapshot()
		p.settle()
		p.sh(`find ../store/*/objects -type f -exec truncate -s 0 {} +`)
		store := NewStore(p.store.dir, p.limits)
		if store.boot == "" {
			t.Fatal("this boot has no name")
		}
		store.boot = "the next"
		p.Workspace = store.Workspace(p.options)
		equal(t, "what the first scan finds", describe(p.record(Outside)), nil)
		p.run(`rm *`)
		p.undo()
		equal(t, "after the undo", p.snapshot(), before)
	}
}

func TestAnotherWorkspacesProcessStoresNothingHidden(t *testing.T) {
	t.Parallel()
	for step, reached := 0, true; reached; step++ {
		p := newProject(t, Limits{}, `echo SECRET >hidden; echo CONTROL >f`)
		p.restart(func(o *Options) {
			o.HiddenKey, o.Hidden = "hidden", func(path string) bool { return path == p.root+"/hidden" }
		})
		p.run(`rm f`)
		reached = p.interrupt(step, true, func() { p.undo() })
		p.pruneFromElsewhere()
		equal(t, "stored", p.sh(`grep -raoh 'SECRET\|CONTROL' ../store`), "CONTROL")
	}
}

func TestAWorktreeInsideItsBareRepository(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `cd ../beside; `+repository+`git clone -q --bare . ../project; cd ../project
		git branch spare; git worktree add -q trees/main main; git worktree add -q other topic`)
	bare := p.root
	p.root += "/trees/main"
	p.restart(func(o *Options) { o.Roots = []string{p.root, bare} })
	before := p.sh(showAll)
	change := p.run(`git branch -D spare; rm f; echo theirs >../../other/t`)
	equal(t, "the change", describe(change), []string{"deleted f", "modified " + bare + " (branch spare deleted)"})
	omissions, err := p.LeftOut(p.ctx, "")
	check(t, err)
	equal(t, "left out", p.omissions(omissions), []string{bare + "/other: ignored folder"})
	p.undo()
	equal(t, "git's state", p.sh(showAll), before)
	equal(t, "the other worktree", p.sh(`cat ../../other/t`), "theirs")
}
