//go:build linux

package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

func TestTheStoreIsPrivateAndHoldsEachContentOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `echo SAME | tee {1..300} >/dev/null; { echo LONG; seq 99999; } | tee a b >/dev/null`)
	p.run(`echo SAME >new; cp a c`)
	equal(t, "copies", p.sh(`cd ../store; grep -rao 'SAME\|LONG' -h | sort; find . -perm /077 -o -type f -links +1`),
		"LONG\nSAME")
	check(t, p.withLock(p.ctx, (*locked).forget))
	equal(t, "the store once it is forgotten", p.sh(`ls -A ../store`), "")
}

func TestAStoreInTheWorkspaceIsNotStored(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, "")
	p.Workspace = NewStore(p.root+"/store", Limits{}).Workspace(p.options)
	equal(t, "the change", describe(p.run(`touch f`)), []string{"added f"})
}

func TestADamagedCopyIsNeverRestored(t *testing.T) {
	t.Parallel()
	for _, others := range []string{"a", "{1..300}"} { // loose, and in a pack
		for _, damage := range []string{`sed -i s/precious/precisus/`, `truncate -s 3`, `rm`} {
			p := newProject(t, Limits{}, `touch `+others+`; echo precious >z`)
			id := p.run(`rm *`).ID
			p.sh(damage + ` $(grep -rl precious ../store)`)
			if _, err := p.Undo(p.ctx, UndoRequest{}); !errors.Is(err, statefile.ErrDamaged) {
				t.Fatalf("%s: got %v", damage, err)
			}
			equal(t, "files", p.sh(`ls -A`), "")
			if others == "a" { // storing the same content again repairs it
				p.run(`echo precious >again`)
				_, err := p.Undo(p.ctx, UndoRequest{ID: id})
				check(t, err)
				equal(t, "the file", p.sh(`cat z`), "precious")
			}
		}
	}
}

func TestADamagedIndexCostsNoHistory(t *testing.T) {
	t.Parallel()
	for _, damage := range []string{
		`truncate -s -5`, `truncate -s 0`, `truncate -s 40`, `truncate -s +99`, `rm`, `sed -i s/project/projekt/`,
	} {
		p := newProject(t, Limits{}, `echo 0 >f`)
		p.run(`echo 1 >f`)
		p.run(`echo 2 >f`)
		p.sh(damage + ` ../store/*/index`)
		p.restart()
		p.run(`echo 3 >f`)
		for range 3 {
			p.undo()
		}
		equal(t, damage, p.sh(`cat f`), "0")
	}
}

func TestADamagedChangeIsNotPassedOverInSilence(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, "")
	p.run(`touch a`)
	p.run(`touch b`)
	p.sh(`truncate -s 0 ../store/*/changes/2`)
	if _, err := p.Undo(p.ctx, UndoRequest{}); !errors.Is(err, statefile.ErrDamaged) {
		t.Fatalf("got %v", err)
	}
	_, err := p.Undo(p.ctx, UndoRequest{ID: 1})
	check(t, err)
	equal(t, "files", p.sh(`ls`), "b")
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{Age: time.Nanosecond}, `touch f`)
	p.record(Outside)
	const list = `cd ../store; find . -type f -exec cksum {} +`
	before := p.sh(`sed -i 's/"format":1/"format":2/' ../store/*/workspace.json; ` + list)
	p.restart()
	if _, err := p.Record(p.ctx, Scan{}); err == nil || !strings.Contains(err.Error(), "later hermbox") {
		t.Fatalf("got %v", err)
	}
	p.pruneFromElsewhere()
	equal(t, "the store", p.sh(list), before)
}

// pruneFromElsewhere does what another workspace's process does to make room.
func (p *project) pruneFromElsewhere() {
	other := &locked{Workspace: p.store.Workspace(Options{Roots: []string{p.beside}})}
	for _, t := range p.store.tenants() {
		check(p.t, p.store.withTenant(p.ctx, other, t, func(w *locked) error {
			return w.pruneUnnoticed(p.ctx, p.limits.StoreSize, false)
		}))
	}
}

func (p *project) storeSize() (size int64) {
	_, err := fmt.Sscan(p.sh(`find ../store -type f -printf '%s\n' | awk '{n += $1} END {print n+0}'`), &size)
	check(p.t, err)
	return size
}

func TestAFloodKeepsTheFirstState(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	p := newProject(t, Limits{StoreSize: limit}, `echo morning >work; touch flood
		for i in {1..300}; do echo $i >$i; done`)
	first := p.snapshot()
	p.run(`rm work 1*`)
	var notices []string
	for i := range 60 {
		check(t, os.WriteFile(p.root+"/flood", []byte(strings.Repeat(fmt.Sprintf("%4d", i), 25_000)), 0o644))
		out, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: Command}})
		check(t, err)
		notices = append(notices, out.Notices...)
	}
	if size := p.storeSize(); size > limit*11/10 {
		t.Errorf("the store takes %d bytes", size)
	}
	if notices = slices.Compact(notices); len(notices) != 1 || !strings.Contains(notices[0], "merged") {
		t.Errorf("the notices are %q", notices)
	}
	history, err := p.History(p.ctx, Filter{})
	check(t, err)
	for range history {
		p.undo()
	}
	equal(t, "the tree", p.snapshot(), first)
}

func TestLosingTheFirstStateIsSaid(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{StoreSize: 1 << 20}, `head -c 600000 /dev/urandom >a`)
	p.run(`rm a`)
	p.sh(`head -c 600000 /dev/urandom >b`)
	out, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: Command}})
	check(t, err)
	equal(t, "notices", out.Notices,
		[]string{"the store of checkpoints is full, so the changes up to number 1 can no longer be undone"})
	if size := p.storeSize(); size > 1<<20 {
		t.Errorf("the store takes %d bytes", size)
	}
}

func TestOldChangesAreDeletedWithTheirContents(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `echo OLD >old; echo RECENT >recent; echo KEPT >kept; touch {1..300}`)
	p.run(`rm old`)
	p.run(`rm recent`)
	check(t, p.withLock(p.ctx, func(w *locked) error {
		r, err := loadRecord(w.changeFile(1), true)
		check(t, err)
		r.Time = r.Time.Add(-15 * day)
		return w.saveRecord(w.changeFile(1), r)
	}))
	p.pruneFromElsewhere()
	equal(t, "contents", p.sh(`grep -raoh 'OLD\|RECENT\|KEPT' ../store | sort`), "KEPT\nRECENT")
	p.undo()
	equal(t, "the file", p.sh(`cat recent`), "RECENT")
}

func TestManyWorkspacesStayWithinTheStore(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{StoreSize: 1 << 20}, "")
	add := func(name, size, idle string) error {
		p.sh(`mkdir -p ` + name + `; head -c ` + size + ` /dev/urandom >` + name + `/f`)
		w := p.store.Workspace(Options{Roots: []string{p.root + "/" + name}})
		_, err := w.Record(p.ctx, Scan{})
		p.sh(`touch -d '` + idle + ` ago' ` + w.dir + `/*`)
		return err
	}
	kept := func() (names []string) {
		for _, t := range p.store.tenants() {
			if t.Size > 0 {
				names = append(names, p.shown(t.Roots[0]))
			}
		}
		slices.Sort(names)
		return names
	}
	check(t, errors.Join(add("ancient", "10", "15 days"), add("old", "300K", "2 days"), add("busy", "300K", "1 min"),
		add("deleted", "300K", "2 min")))
	equal(t, "while all fit", kept(), []string{"busy", "deleted", "old"})
	p.sh(`rm -r deleted`)
	check(t, add("a", "300K", "1 min"))
	equal(t, "one more", kept(), []string{"a", "busy", "deleted"})
	check(t, add("b", "300K", "1 min"))
	equal(t, "two more", kept(), []string{"a", "b", "busy"})
	if err := add("c", "300K", "1 min"); !errors.Is(err, ErrNoSpace) {
		t.Errorf("got %v", err)
	}
	if size, _ := p.store.Usage(); size < 900<<10 || p.storeSize() > 1<<20 {
		t.Errorf("the store takes %d bytes, and says %d", p.storeSize(), size)
	}
}

// onSmallDisk runs the test again with its files on a disk of that size, and reports whether this is that run.
func onSmallDisk(t *testing.T, size string) bool {
	const mountPoint = "CHECKPOINT_TEST_DISK"
	disk := os.Getenv(mountPoint)
	if disk == "" {
		t.Parallel()
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), mountPoint+"="+t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if err != nil && (len(out) == 0 || strings.Contains(string(out), "cannot mount")) {
			t.Skipf("a user namespace with a tmpfs is not available: %v %s", err, out)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return false
	}
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size="+size); err != nil {
		t.Fatal("cannot mount:", err)
	}
	t.Setenv("TMPDIR", disk)
	t.Setenv("GOTMPDIR", disk)
	return true
}

func TestTheStoreLeavesASmallDiskToTheUser(t *testing.T) {
	if !onSmallDisk(t, "16m") {
		return
	}
	p := newProject(t, Limits{StoreSize: 32 << 20}, "")
	for range 50 {
		p.run(`head -c 500K /dev/urandom >built`)
	}
	if free, _, err := diskSpace(os.TempDir()); err != nil || free < 5<<20 {
		t.Errorf("%d bytes are free: %v", free, err)
	}
}

func TestAFullDisk(t *testing.T) {
	if !onSmallDisk(t, "4m") {
		return
	}
	p := newProject(t, Limits{}, `mkdir d; echo 1 >a; for i in 1 2 3; do head -c 100K /dev/urandom >d/$i; done`)
	before := p.snapshot()
	p.run(`rm -r d; echo 2 >a`)
	after := p.snapshot()
	p.sh(`head -c 5M /dev/zero >../filler || true; echo 3 >a; echo 2 >a`)
	for failures := 0; ; failures++ {
		_, err := p.Undo(p.ctx, UndoRequest{})
		if err == nil && failures > 3 {
			break
		}
		if !errors.Is(err, ErrNoSpace) {
			t.Fatalf("after %d failures: %v", failures, err)
		}
		equal(t, "after a failure", p.snapshot(), after)
		p.sh(`truncate -s -32K ../filler`)
	}
	equal(t, "after the undo", p.snapshot(), before)

	p.sh(`rm ../filler; head -c 2500K /dev/urandom >new`)
	if _, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: Command}}); !errors.Is(err, ErrNoSpace) {
		t.Fatalf("got %v", err)
	}
	p.sh(`rm new a`)
	out, err := p.Record(p.ctx, Scan{OnlyDirty: true})
	check(t, err)
	equal(t, "with space again", describe(out.Change), []string{"deleted a"})
}
