//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/statefile"
)

func TestWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	const files = `mkdir -p src/gen node_modules/x build/sub; echo k >.env; echo 1 >build/sub/tracked; echo 2 >build/out
		head -c 2000 /dev/zero >src/large; ln -s build link; `
	p := newProject(t, Limits{FileSize: 1000}, files)
	equal(t, "before a checkpoint", p.leftOut("src"), []string{"src: outside the workspace"})
	p.record(Outside)
	equal(t, "without git", p.leftOut("."), []string{"node_modules: ignored folder", "src/large: too large"})

	p.run(`git init -q --template=; printf '.env\n/build\ngen/\n' >.gitignore; git add -f build/sub/tracked`)
	for path, want := range map[string][]string{
		".":                 {"build: ignored folder", "src/gen: ignored folder", "src/large: too large"},
		"src":               {"src/gen: ignored folder", "src/large: too large"},
		"src/gen/a/b":       {"src/gen: ignored folder"},
		"build/out":         {"build: ignored folder"},
		"link/out":          {"link: behind a link"},
		"../beside":         {p.beside + ": outside the workspace"},
		"build/sub/tracked": nil, ".env": nil, "link": nil, "missing/too": nil, ".git": nil, "node_modules": nil,
	} {
		equal(t, path, p.leftOut(path), want)
	}
	p.run(`rm -r .env build`)
	p.undo()
	equal(t, "what came back", p.sh(`cat .env; find build -type f`), "k\nbuild/sub/tracked")
}

func TestTrackedFilesInIgnoredFolders(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"--index-version 2", "--index-version 4", "--split-index"} {
		p := newProject(t, Limits{}, `git init -q; echo dist >.gitignore; mkdir dist; echo 1 >dist/a; echo 2 >dist/b`)
		equal(t, "adding one", describe(p.run(`git add -f dist/a; git update-index `+option)),
			[]string{"modified .git (staged files changed)"})
		equal(t, "deleting both", describe(p.run(`rm dist/*`)), []string{"deleted dist/a"})
		equal(t, "making both", describe(p.run(`touch dist/a dist/b`)), []string{"added dist/a"})
	}
}

func TestFoldersAreIgnoredAsGitIgnoresThem(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `git init -q; mkdir -p {a,b,ab,'#c','d ',1}/{a,b,x.o}/{a,c}`)
	for _, rules := range []string{
		`a`, `/a`, `a/`, `a/b`, `a/*`, `a/**`, `**/b`, `a/**/c`, `**/a/**/a`, `*.o\n!a/x.o`, `*\n!a\n!b`, `a?`, `[!a]`,
		`[a-b]/[[:alpha:]]`, `[[:digit:]]`, `#c`, `\\#c`, `d\\ `, `b  `,
		`\xef\xbb\xbfa\r\n\r\nb\r\n`, `[a`, `/*/a`, `**`, `A`,
	} {
		p.run(`printf '` + rules + `' >.gitignore; echo '!c' >b/.gitignore`)
		want := p.sh(`find . -name .git -prune -o -type d -print | cut -c3- | grep . | LC_ALL=C sort |
			{ git check-ignore --stdin || true; } | sed 's/$/: ignored folder/'`)
		var topmost []string
		for line := range strings.Lines(want) {
			under := func(top string) bool { return strings.HasPrefix(line, strings.Split(top, ":")[0]+"/") }
			if !slices.ContainsFunc(topmost, under) {
				topmost = append(topmost, strings.TrimSuffix(line, "\n"))
			}
		}
		slices.Sort(topmost)
		equal(t, rules, p.leftOut("."), topmost)
	}
}

func TestUnreadableFilesAreLeftOut(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `mkdir closed; echo 1 >closed/f; echo 2 >secret; chmod 0 closed secret`)
	p.record(Outside)
	want := []string{"closed: unreadable", "secret: unreadable"}
	if os.Geteuid() == 0 {
		want = nil
	}
	equal(t, "left out", p.leftOut("."), want)
	before := p.snapshot()
	p.run(`chmod 700 closed secret`)
	p.undo()
	equal(t, "after the undo", p.snapshot(), before)
}

func TestHiddenPathsAreNeitherStoredShownNorWritten(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `mkdir keys; echo SECRET >keys/k; echo CONTROL >f; ln -s keys/k link`)
	hide := func(name string) {
		p.restart(func(o *Options) {
			o.HiddenKey, o.Hidden = name, func(path string) bool { return within(path, p.root+"/"+name) }
		})
	}
	hide("keys")
	equal(t, "the change", describe(p.run(`echo SECRET2 >keys/k; rm f`)), []string{"deleted f"})
	p.sh(`grep -rq CONTROL ../store; ! grep -rq SECRET ../store`)

	hide("f")
	equal(t, "a change of what is hidden", describe(p.record(Command)), nil)
	change, err := p.Change(p.ctx, 0)
	check(t, err)
	diffs, err := p.Diff(p.ctx, 0)
	check(t, err)
	equal(t, "what is shown", len(change.Paths)+len(diffs), 0)
	p.undo()
	equal(t, "files", p.sh(`echo *; cat keys/k`), "keys link\nSECRET2")
}

func TestDirtyScansReadOnlyWhatIsDirty(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `mkdir -p a/in b; echo 1 | tee a/in/f b/f b/log a/in/linked; ln a/in/linked b/linked`)
	var mu sync.Mutex
	var read []string
	p.restart(func(o *Options) {
		o.OnDir = func(path string) {
			mu.Lock()
			defer mu.Unlock()
			read = append(read, p.shown(path))
		}
	})
	scan := func(scan Scan) []string {
		read, scan.Cause.Kind = nil, Command
		out, err := p.Record(p.ctx, scan)
		check(t, err)
		slices.Sort(read)
		return describe(out.Change)
	}
	p.settle()
	scan(Scan{})
	equal(t, "a full scan reads", read, []string{".", "a", "a/in", "b"})
	p.sh(`echo 2 | tee a/in/f b/f b/log; mkdir -p a/in/new/deep`)
	dirty := []string{p.root + "/a/in/f", p.beside}
	equal(t, "the change", scan(Scan{OnlyDirty: true, Dirty: dirty}),
		[]string{"modified a/in/f", "added a/in/new", "added a/in/new/deep"})
	equal(t, "a dirty scan reads", read, []string{"a/in", "a/in/new", "a/in/new/deep"})
	p.sh(`echo 2 >a/in/linked`)
	equal(t, "through a hard link", scan(Scan{OnlyDirty: true, Dirty: dirty, Skip: []string{p.root + "/b/log"}}),
		[]string{"modified a/in/linked", "modified b/f", "modified b/linked"})
	equal(t, "what was skipped", scan(Scan{}), []string{"modified b/log"})
}

// settle takes checkpoints until no stamp is too recent to be trusted.
func (p *project) settle() {
	for settled := false; !settled; {
		p.record(Outside)
		settled = true
		for path, l := range p.index.dirs {
			racy := func(e entry) bool { return e.hasText() && e.stamp.ctime == 0 }
			if path != "" && l.stamp.ctime == 0 || slices.ContainsFunc(l.entries(), racy) {
				settled = false
			}
		}
	}
}

func TestARewriteInTheSameTickIsSeen(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `touch f`)
	p.record(Outside)
	for i := range 200 {
		check(t, os.WriteFile(p.root+"/f", []byte{byte(i)}, 0o644))
		equal(t, "the change", describe(p.record(Command)), []string{"modified f"})
	}
}

func TestTooLargeATreeIsRefusedOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{Files: cheapScan + 10, TreeSize: 1 << 20}, `echo 1 >f; mkdir many`)
	var read atomic.Int32
	p.restart(func(o *Options) { o.OnDir = func(string) { read.Add(1) } })
	refused := func() bool {
		read.Store(0)
		_, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: Command}})
		return errors.Is(err, ErrTooLarge)
	}
	p.run(`echo 2 >f`)
	p.sh(`truncate -s 2M large`)
	equal(t, "too many bytes", refused(), true)
	p.sh(`rm large`)
	for i := range cheapScan + 20 {
		check(t, os.Link(p.root+"/f", fmt.Sprint(p.root, "/many/", i)))
	}
	equal(t, "too many files", refused() && read.Load() > 0, true)
	p.restart()
	equal(t, "again, without a scan", refused() && read.Load() == 0, true)
	p.undo()
	equal(t, "an undo still works", p.sh(`cat f`), "1")
	p.sh(`mv many ../beside`)
	equal(t, "after the remedy", refused(), false)
}

func TestLargePacksGiveWayToFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{FileSize: 1000, TreeSize: 1 << 20}, `mkdir -p .git/objects/pack; cd .git/objects/pack
		truncate -s 100K small.pack; truncate -s 2M large.pack`)
	out, err := p.Record(p.ctx, Scan{})
	check(t, err)
	equal(t, "notices", len(out.Notices), 1)
	equal(t, "left out", p.leftOut("."), []string{".git/objects/pack/large.pack: too large"})
	equal(t, "the change", describe(p.run(`rm -r .git`)), []string{"deleted .git (repository deleted) (too large)"})
}

func TestUnignoringTooMuchStopsNoCheckpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{Files: 10}, `echo data >.gitignore; mkdir data; touch f data/{1..20}`)
	before := p.snapshot()
	equal(t, "the change", describe(p.run(`rm f .gitignore`)), []string{"deleted .gitignore", "deleted f"})
	equal(t, "left out", p.leftOut("."), []string{"data: ignored folder"})
	p.undo()
	equal(t, "after the undo", p.snapshot(), before)
}

func TestProgressAndCancellation(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `for i in {1..300}; do echo $((i+1000)) >$i; done`)
	ctx, cancel := context.WithCancel(p.ctx)
	if _, err := p.Record(ctx, Scan{Progress: func(Progress) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	var last Progress
	out, err := p.Record(p.ctx, Scan{Progress: func(now Progress) { last = now }})
	check(t, err)
	equal(t, "the outcome", out, Outcome{First: true})
	equal(t, "progress", last, Progress{300, 300, 1500, 1500})
}

// A job swaps a folder with a link and a file with a FIFO, all the time.
func TestARacingJobLeadsNowhereElse(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `mkdir d; echo 1 >d/f; echo OUTSIDE >../beside/f; ln -s ../beside swap
		touch f; mkfifo p`)
	const beside = `cd ../beside; ls -A; cat f; stat -c '%a %y' f .`
	before := p.sh(beside)
	folder, err := os.OpenRoot(p.root + "/d")
	check(t, err)
	defer folder.Close()
	p.record(Outside)
	ctx, stop := context.WithCancel(p.ctx)
	var job sync.WaitGroup
	defer job.Wait()
	defer stop()
	job.Go(func() {
		for ctx.Err() == nil {
			for _, pair := range [][2]string{{"/d", "/swap"}, {"/f", "/p"}} {
				_ = unix.Renameat2(unix.AT_FDCWD, p.root+pair[0], unix.AT_FDCWD, p.root+pair[1], unix.RENAME_EXCHANGE)
			}
		}
	})
	for i := range 150 {
		_ = folder.WriteFile("f", fmt.Append(nil, "INSIDE", i), 0o644) // an undo may have removed the folder
		p.record(Command)
		_, _ = p.Undo(p.ctx, UndoRequest{}) // most are conflicts
	}
	equal(t, "beside the project", p.sh(beside), before)
	p.sh(`! grep -rq OUTSIDE ../store`)
}

func TestProcessesShareAWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, "")
	p.record(Outside)
	var all sync.WaitGroup
	for n := range 4 {
		w := NewStore(p.store.dir, Limits{}).Workspace(p.options)
		all.Go(func() {
			for i := range 20 {
				err := os.WriteFile(fmt.Sprint(p.root, "/", n, "-", i), nil, 0o644)
				if _, recordErr := w.Record(p.ctx, Scan{Cause: Cause{Kind: Command}}); err != nil || recordErr != nil {
					t.Error(err, recordErr)
				}
			}
		})
	}
	all.Wait()
	history, err := p.History(p.ctx, Filter{})
	check(t, err)
	added := 0
	for _, change := range history {
		added += len(change.Paths)
		p.undo()
	}
	equal(t, "files in the history", added, 80)
	equal(t, "files left", p.sh("ls"), "")
}

func TestDiffs(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `seq 9 >text; printf '\0a' >binary; echo x >gone; touch run; seq 300000 >huge
		ln -s a link`)
	p.run(`sed -i s/5/five/ text; printf '\0bc' >binary; rm gone; chmod +x run; echo >>huge; ln -sfn b link
		mkdir d; printf new >$'d/a\nb'`)
	diff := func(paths ...string) string {
		diffs, err := p.Diff(p.ctx, 0, paths...)
		check(t, err)
		var text strings.Builder
		for _, d := range diffs {
			_, _ = io.WriteString(&text, d.Text)
		}
		return text.String()
	}
	equal(t, "summaries", diff("binary", "huge", "run"), `diff --git a/binary b/binary
Binary files a/binary and b/binary differ (2 bytes, now 3)
diff --git a/huge b/huge
Files a/huge and b/huge differ (1988895 bytes, now 1988896)
diff --git a/run b/run
old mode 100644
new mode 100755
`)
	check(t, os.WriteFile(p.beside+"/patch", []byte(diff("text", "gone", "d", "run")), 0o600))
	equal(t, "reversed by git", p.sh(`git apply -R ../beside/patch; cat text gone; ls -F`),
		"1\n2\n3\n4\n5\n6\n7\n8\n9\nx\nbinary\ngone\nhuge\nlink@\nrun\ntext")
	if got := diff("link"); !strings.Contains(got, "\n-a\n") || !strings.Contains(got, "\n+b\n") {
		t.Errorf("the link's diff is %q", got)
	}
}

func TestIgnoredFilesGiveWayInALargeTree(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{FileSize: 500_000, TreeSize: 1 << 20, Files: 100}, `git init -q --template=
		printf 'data/*\n*.bin\n.env\n' >.gitignore; mkdir data; touch .env data/.keep data/{1..200}
		git add -f data/.keep
		truncate -s 400K {1..3}.bin; truncate -s 1M video tracked.bin; git add -f tracked.bin`)
	for range 2 {
		p.run(`rm -f .env; git add .gitignore`)
		omissions, err := p.LeftOut(p.ctx, "")
		check(t, err)
		ignored := map[string]bool{}
		for _, o := range omissions {
			ignored[p.shown(o.Path)] = o.Ignored
		}
		equal(t, "left out, and whether ignored", ignored, map[string]bool{
			"1.bin": true, "2.bin": true, "3.bin": true, "data": true, "tracked.bin": false, "video": false,
		})
		p.undo()
		p.sh(`test -e .env`)
	}
}

func TestACheckpointOfNothingTakesNoLockWhileTheIndexIsCurrent(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `echo work >f`)
	p.record(Outside)
	unlock, err := statefile.Lock(p.ctx, p.file(lockFile))
	check(t, err)
	brief, cancel := context.WithTimeout(p.ctx, 100*time.Millisecond)
	defer cancel()
	_, err = p.Record(brief, Scan{OnlyDirty: true})
	check(t, err)
	if _, err = p.Record(brief, Scan{OnlyDirty: true, Dirty: []string{p.root}}); err == nil {
		t.Error("the control took no lock either")
	}
	unlock()

	check(t, os.RemoveAll(p.store.dir))
	out, err := p.Record(p.ctx, Scan{OnlyDirty: true})
	check(t, err)
	equal(t, "whether a deleted store is filled again", out.First, true)
}
