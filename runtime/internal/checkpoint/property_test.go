//go:build linux

package checkpoint

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

var seeds = flag.Int("seeds", 20, "how many seeds each property is tried with")

func forSeeds(t *testing.T, count int, test func(*wrecker)) {
	t.Helper()
	for seed := range count {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := &wrecker{project: newProject(t, Limits{}, ""), Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
			for range 30 {
				_ = w.create(w.path())
			}
			w.record(Outside)
			test(w)
		})
	}
}

// A wrecker makes random changes, and notes what a watcher would.
type wrecker struct {
	*project
	*rand.Rand
	dirty []string
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// path leads through no link.
func (w *wrecker) path() string {
	path := w.root
	for {
		path += "/" + pick(w.Rand, "a", "a b", "a.", "b\n", "\xff")
		if info, err := os.Lstat(path); err != nil || !info.IsDir() || w.IntN(4) == 0 {
			return path
		}
	}
}

func (w *wrecker) create(path string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil
	}
	switch w.IntN(7) {
	case 0, 1, 2:
		return os.Mkdir(path, 0o755)
	case 3:
		return os.Symlink(pick(w.Rand, "a", "..", w.beside, "missing"), path)
	}
	return os.WriteFile(path, []byte(strings.Repeat(pick(w.Rand, "x", "y", "z"), w.IntN(3))), 0o644)
}

// wreck ignores the operations that fail.
func (w *wrecker) wreck() {
	for range 1 + w.IntN(6) {
		path, other := w.path(), w.path()
		w.dirty = append(w.dirty, filepath.Dir(path))
		switch w.IntN(9) {
		case 0:
			w.dirty = append(w.dirty, w.foldersUnder(path)...)
			_ = os.RemoveAll(path)
		case 1:
			w.dirty = append(w.dirty, w.foldersUnder(path)...)
			_ = os.RemoveAll(path)
			_ = w.create(path)
		case 2, 3:
			w.dirty = append(append(w.dirty, w.foldersUnder(path)...), filepath.Dir(other), other)
			_ = unix.Rename(path, other)
		case 4:
			if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSymlink == 0 {
				_ = unix.Chmod(path, pick[uint32](w.Rand, 0, 0o300, 0o400, 0o555, 0o700, 0o755, 0o755, 0o1777))
			}
		default:
			_ = w.create(path)
		}
	}
}

func (w *wrecker) foldersUnder(path string) []string {
	var folders []string
	for name, state := range w.snapshot() {
		if name = filepath.Join(w.root, name); state[0] == 'd' && within(name, path) {
			folders = append(folders, name)
		}
	}
	return folders
}

// command wrecks, and records that in one of the ways that callers do.
func (w *wrecker) command() *Change {
	w.t.Helper()
	w.record(Outside)
	w.dirty = nil
	w.wreck()
	if w.IntN(3) == 0 {
		w.restart()
	}
	out, err := w.Record(w.ctx, Scan{Cause: Cause{Kind: Command}, Dirty: w.dirty, OnlyDirty: w.IntN(2) == 0})
	check(w.t, err)
	return out.Change
}

func TestAnyWalkThroughTheHistoryRestoresEachTree(t *testing.T) {
	t.Parallel()
	forSeeds(t, *seeds, func(w *wrecker) {
		trees, at := []map[string]string{w.snapshot()}, 0
		for step := 0; step < 30 || at > 0; step++ {
			switch choice := w.IntN(4); {
			case at > 0 && (choice == 0 || step >= 30):
				w.undo()
				at--
			case choice == 1 && at+1 < len(trees):
				w.redo()
				at++
			default:
				change, now := w.command(), w.snapshot()
				equal(w.t, "whether a change was recorded", change != nil, !maps.Equal(now, trees[at]))
				if change != nil {
					trees, at = append(trees[:at+1], now), at+1
				}
			}
			equal(w.t, fmt.Sprint("the tree after step ", step), w.snapshot(), trees[at])
			equal(w.t, "what a full scan adds", describe(w.record(Outside)), nil)
		}
	})
}

func TestAnUndoKeepsAllThatAPersonChanged(t *testing.T) {
	t.Parallel()
	forSeeds(t, *seeds, func(w *wrecker) {
		for range 15 {
			if w.command() == nil {
				continue
			}
			left := w.snapshot()
			w.wreck()
			before := w.snapshot()
			_, err := w.Undo(w.ctx, UndoRequest{})
			after := w.snapshot()
			if _, conflict := errors.AsType[*ConflictError](err); conflict {
				equal(w.t, "the tree after a conflict", after, before)
				continue
			}
			check(w.t, err)
			for _, tree := range []map[string]string{left, before} {
				for path := range tree {
					if left[path] != before[path] {
						equal(w.t, "the person's "+path, after[path], before[path])
					}
				}
			}
		}
	})
}

func TestMergedChangesStillLeadToTheFirstState(t *testing.T) {
	t.Parallel()
	forSeeds(t, *seeds, func(w *wrecker) {
		w.limits.Changes = 4
		first := w.snapshot()
		for range 25 {
			if w.command() != nil && w.IntN(4) == 0 {
				_, _ = w.Undo(w.ctx, UndoRequest{}) // there may be nothing left of it
			}
		}
		for undos := 0; ; undos++ {
			if _, err := w.Undo(w.ctx, UndoRequest{}); errors.Is(err, ErrNoChange) {
				break
			} else if err != nil || undos > 5 {
				w.t.Fatalf("undo %d: %v", undos, err)
			}
		}
		equal(w.t, "the tree", w.snapshot(), first)
	})
}

type killed struct{}

// interrupt runs work, which is killed at a step or finds the disk full from there on. It reports whether work got
// as far as that step. Nothing but closing files is deferred, so a panic leaves what a kill would.
func (p *project) interrupt(step int, kill bool, work func()) (reached bool) {
	p.store.beforeStep = func() error {
		if step--; step >= 0 {
			return nil
		}
		if reached = true; kill {
			panic(killed{})
		}
		return syscall.ENOSPC
	}
	defer func() {
		if cause := recover(); cause != nil && cause != (killed{}) {
			panic(cause)
		}
		p.restart()
	}()
	work()
	return reached
}

func TestAnInterruptedUndoIsFinishedOrTakenBack(t *testing.T) {
	t.Parallel()
	forSeeds(t, *seeds/2, func(w *wrecker) {
		before := w.snapshot()
		for maps.Equal(w.snapshot(), before) {
			w.wreck()
			w.wreck()
			w.wreck()
		}
		id, after := w.record(Command).ID, w.snapshot()
		for attempt, reached := 0, true; reached; attempt++ {
			reached = w.interrupt(attempt/2, attempt%2 == 0, func() {
				if _, err := w.Undo(w.ctx, UndoRequest{ID: id}); err != nil && !errors.Is(err, ErrNoSpace) {
					w.t.Errorf("attempt %d: %v", attempt, err)
				}
			})
			w.interrupt(w.IntN(8), true, func() { _, _ = w.Change(w.ctx, id) }) // and so is the recovery
			change, err := w.Change(w.ctx, id)
			check(w.t, err)
			if change.Undone {
				equal(w.t, fmt.Sprint("the finished undo ", attempt), w.snapshot(), before)
				equal(w.t, "what a scan adds", describe(w.record(Outside)), nil)
				w.redo()
			}
			equal(w.t, fmt.Sprint("the tree after attempt ", attempt), w.snapshot(), after)
		}
	})
}

func TestAnInterruptedCheckpointLosesNothing(t *testing.T) {
	t.Parallel()
	forSeeds(t, *seeds/2, func(w *wrecker) {
		w.limits.Changes = 3
		first := w.snapshot()
		for range 12 {
			w.wreck()
			w.interrupt(w.IntN(6), w.IntN(2) == 0, func() { _, _ = w.Record(w.ctx, Scan{Cause: Cause{Kind: Command}}) })
			w.record(Command)
		}
		for !maps.Equal(w.snapshot(), first) {
			w.undo()
		}
	})
}

// Root is never denied, so it would not reach the code for unreadable files.
func TestAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.timeout=5m",
		"-test.run=WholeTree|AnyWalk|Interrupted|Unreadable")
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	} else {
		cmd.Args[len(cmd.Args)-1] = "-test.run=Unreadable" // the others run as this user anyway
	}
	out, err := cmd.CombinedOutput()
	if len(out) == 0 && err != nil {
		t.Skipf("cannot run as another user: %v", err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
