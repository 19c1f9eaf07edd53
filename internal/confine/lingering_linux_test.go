package confine

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

func TestCommandsHaveTheirCallersUmask(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		jailkind.Rerun(t, "OWN_UMASK", (*exec.Cmd).Start, func(t *testing.T) {
			f := newFixture(t, 0)
			for _, mask := range []int{0o022, 0o077, 0o002} {
				unix.Umask(mask)
				f.prints("umask", fmt.Sprintf("%04o", mask))
			}
		})
	})
}

func TestLaterMountsArriveOnlyWhereCommandsMayWrite(t *testing.T) {
	t.Parallel()
	inOwnNamespaces(t, 0, func(t *testing.T) {
		f := newFullFixture(t, 1) // without Landlock, which would stop the last write by itself
		f.check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
		f.write(f.work+"/disk/under", "")
		f.write(f.root+"/tools/disk/under", "")
		f.access.Read = append(f.access.Read, f.root+"/tools")
		f.prints("ls disk", "under")

		for _, dir := range []string{f.work + "/disk", f.root + "/tools/disk"} {
			f.check(unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
			defer unix.Unmount(dir, unix.MNT_DETACH) //nolint:errcheck // removing it reports that
		}
		f.prints("touch disk/new; ls disk", "new")
		f.worksOutside("test -e disk/new")
		f.stops("touch ../tools/disk/new")
	})
}

func TestEmptyJailEndsWhenItsProgramIsReplaced(t *testing.T) {
	t.Parallel()
	underAnotherName := func(cmd *exec.Cmd) error {
		cmd.Path = fmt.Sprint(probeProgram(), "-", os.Getpid())
		if err := os.Link(probeProgram(), cmd.Path); err != nil {
			return err
		}
		t.Cleanup(func() { os.Remove(cmd.Path) })
		return cmd.Start()
	}
	jailkind.Rerun(t, "OWN_PROGRAM", underAnotherName, func(t *testing.T) {
		f := newFixture(t, 0)
		f.access.Linger = time.Hour
		f.works("until [ -e stop ]; do sleep 0.05; done &")
		supervisor := f.supervisor()
		f.check(os.Remove(probeProgram()))
		time.Sleep(6 * tick)
		if !isRunning(supervisor) {
			t.Fatal("the jail ended while a process ran")
		}
		f.write(f.work+"/stop", "")
		f.await("the jail ends", func() bool { return !isRunning(supervisor) })
	})
}

func TestViewsLastOnlyWhileInUse(t *testing.T) {
	t.Parallel()
	f := newFullFixture(t, 0)
	f.write(f.work+"/.env", "first")
	f.access.Denied = []string{f.work + "/.env"}
	inFirstView := f.startReader()

	const changes = 30
	for i := range changes {
		dir := fmt.Sprint(f.root, "/tool", i)
		f.write(dir+"/file", "")
		f.access.Read = []string{dir}
		f.works("cat " + dir + "/file")
	}
	threads := fmt.Sprintf("/proc/%d/task", children(f.supervisor())[0])
	if count := len(must(os.ReadDir(threads))); count >= 2*changes { // each view has two
		t.Errorf("after %d changes the keeper has %d threads", changes, count)
	}

	f.replace(f.work+"/.env", "second", 0o644)
	f.works("true")
	if got := inFirstView("cat .env 2>&1"); !strings.Contains(got, "Permission denied") {
		t.Errorf("the view of a running process was not kept up: %q", got)
	}
}
