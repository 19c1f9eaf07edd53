package changes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A fixture is a recorder in this process, whose commands run unconfined.
type fixture struct {
	*testing.T
	root     string
	request  request
	recorder *recorder
}

func newFixture(t *testing.T) *fixture {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{T: t, root: dir + "/above/project", recorder: &recorder{sandboxes: map[sandboxRef]bool{}}}
	f.request.Setup = setup{Store: dir + "/store", Roots: []string{f.root}, Jails: protect.Store(dir + "/protect")}
	f.request.Writer = writer{Kind: Command, Session: "s", Sandbox: sandboxRef{Store: store.Store(dir), ID: "none"}}
	f.check(os.MkdirAll(f.root, 0o755))
	f.shell("mkdir -p a/deep b/deep; echo 1 >a/deep/file; echo 2 >b/deep/file")
	f.recorder.configure(f.request)
	t.Cleanup(f.recorder.watcher.close)
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) shell(script string) {
	f.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = f.root
	if said, err := cmd.CombinedOutput(); err != nil {
		f.Fatalf("%s: %v\n%s", script, err, said)
	}
}

func (f *fixture) ask(v verb, call *writer) (reply, *writer) {
	f.Helper()
	f.request.Verb = v
	answer, call := f.recorder.answer(f.request, call)
	f.check(answer.err())
	return answer, call
}

// changes does work as a command, whose change must have that path.
func (f *fixture) changes(path string, work func()) {
	f.Helper()
	_, call := f.ask(sayBegin, nil)
	work()
	if f.ask(sayEnd, call); !call.changed[path] {
		f.Errorf("%s is not among %v", path, call.changed)
	}
}

func (f *fixture) runs(script, path string) {
	f.Helper()
	f.changes(path, func() { f.shell(script) })
}

func (f *fixture) history() []checkpoint.Change {
	all, err := f.recorder.workspace.History(f.Context(), checkpoint.Filter{Outside: true})
	f.check(err)
	return all
}

func TestNoChangeIsMissed(t *testing.T) {
	t.Parallel()
	for name, maxWatches := range map[string]int{"watched": 0, "out of watches": 6} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.recorder.watcher.maxWatches = maxWatches
			for _, step := range [][2]string{
				{"echo 3 >a/deep/file", "a/deep/file"},
				{"mkdir -p c/d/e; echo 4 >c/d/e/file", "c/d/e/file"},
				{"echo 5 >c/d/e/file", "c/d/e/file"},
				{"mv a spare; mv b a; mv spare b", "a/deep/file"},
				{"echo 6 >a/deep/file", "a/deep/file"},
				{"rm -r b; mkdir -p b/deep", "b/deep/file"},
				{"echo 7 >b/deep/file", "b/deep/file"},
				{"mv c ../away; echo 8 >../away/d/e/file; mv ../away c", "c/d/e/file"},
				{"echo 9 >c/d/e/file", "c/d/e/file"},
				{"ln a/deep/file c/link; echo 10 >c/link", "a/deep/file"},
				{"rm c/link", "c/link"},
				{"ln a/deep/file c/link; echo 13 >c/link; rm c/link", "a/deep/file"},
				{"cd ../..; mv above old; cp -R old above; echo 11 >above/project/b/deep/file", "b/deep/file"},
				{"echo 12 >b/deep/file", "b/deep/file"},
			} {
				f.runs(step[0], step[1])
			}
			if maxWatches > 0 && f.recorder.watcher.works() {
				t.Error("the watches did not run out")
			}
			if all := f.history(); len(all) != 14 {
				t.Errorf("got %d changes: %+v", len(all), all)
			}
		})
	}
}

func TestOnlyWhatWasTouchedIsScanned(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	if f.ask(sayCover, nil); !f.recorder.watcher.works() {
		t.Skip("this file system has no events, or the user has no watches left")
	}
	scanned := f.recorder.scanned
	f.runs("echo 3 >a/deep/file; mkdir new; mv b c", "c/deep/file")
	f.runs("echo 4 >c/deep/file", "c/deep/file")
	if f.recorder.scanned != scanned {
		t.Error("the whole tree was scanned")
	}

	// What causes no event is found by a scan, and is no command's.
	f.shell("ln a/deep/file ../link; echo 5 >../link")
	f.ask(sayScan, nil)
	last := f.history()[0]
	isNoCommands := Kind(last.Kind) == Background || last.Kind == checkpoint.Outside
	if !isNoCommands || last.Paths[0].Path != "a/deep/file" {
		t.Errorf("got %+v", last)
	}
}

func TestAFullQueueLosesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	f.check(err)
	events, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	f.shell("touch 0 1")
	f.changes("c/deep/file", func() {
		for i := range min(events, 1<<20) + 1 {
			f.check(os.Chmod(fmt.Sprint(f.root, "/", i%2), 0o644))
		}
		f.shell("mv a c; echo 3 >b/deep/file")
	})
	if last := f.history()[0]; !slices.ContainsFunc(last.Paths, func(p checkpoint.PathChange) bool {
		return p.Path == "b/deep/file"
	}) {
		t.Errorf("got %+v", last)
	}
	f.runs("echo 4 >c/deep/file", "c/deep/file")
}

func TestAWriteThroughAMappingIsSeen(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.changes("a/deep/file", func() {
		file, err := os.OpenFile(f.root+"/a/deep/file", os.O_RDWR, 0)
		f.check(err)
		mapped, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
		f.check(err)
		f.check(file.Close())
		mapped[0] = 'x'
		f.check(unix.Munmap(mapped))
	})
}

func TestFoldersThatAnotherProcessRestoresAreWatched(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runs("rm -r a", "a/deep/file")
	_, err := f.request.Setup.open(nil).Undo(t.Context(), checkpoint.UndoRequest{})
	f.check(err)
	f.runs("echo 3 >a/deep/file", "a/deep/file")
}

func TestALongProgramHasAChangeForEachPause(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for kind, want := range map[Kind]int{Run: 2, Command: 0} {
		f.request.Writer.Kind = kind
		before := len(f.history())
		_, call := f.ask(sayBegin, nil)
		for _, script := range []string{"echo draft >made", "rm made"} {
			f.shell(script)
			f.recorder.drain()
			f.recorder.clean = time.Now().Add(-time.Hour)
			f.recorder.tick()
		}
		if f.ask(sayEnd, call); len(f.history())-before != want {
			t.Errorf("%s: got %+v", kind, f.history())
		}
	}
}
