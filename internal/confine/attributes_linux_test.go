package confine

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

// changeAttributes makes each call that changes attributes, and prints its error and what the file then has.
// Calls that follow no link are given file, and the others link, which leads there.
func changeAttributes(file, link string) error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil { // as Codex and gpg-agent do
		return err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	text := func(s string) uintptr {
		p := must(unix.BytePtrFromString(s))
		pinner.Pin(p)
		return uintptr(unsafe.Pointer(p))
	}
	times := func(numbers ...int64) uintptr {
		pinner.Pin(&numbers[0])
		return uintptr(unsafe.Pointer(&numbers[0]))
	}
	fd, dir := uintptr(must(unix.Open(file, unix.O_RDONLY, 0))), uintptr(must(unix.Open(filepath.Dir(link), unix.O_PATH, 0)))
	name, key, same := text(filepath.Base(link)), text("user.key"), ^uintptr(0)
	calls := [][]uintptr{
		{unix.SYS_UTIMENSAT, dir, name, times(1, 2, 3, 4), 0},
		{unix.SYS_UTIMENSAT, fd, 0, times(0, unix.UTIME_OMIT, 5, 6), 0},
		{unix.SYS_FCHMOD, fd, 0o601},
		{unix.SYS_FCHMODAT, dir, name, 0o602},
		{unix.SYS_FCHMODAT, dir, text(fmt.Sprint("/proc/self/fd/", fd)), 0o603},
		{unix.SYS_FCHOWN, fd, same, same},
		{unix.SYS_FCHOWNAT, fd, text(""), same, same, unix.AT_EMPTY_PATH},
		{unix.SYS_SETXATTR, text(link), key, text("a"), 1, 0},
		{unix.SYS_REMOVEXATTR, text(link), key},
		{unix.SYS_LSETXATTR, text(file), key, text("b"), 1, 0},
		{unix.SYS_LREMOVEXATTR, text(file), key},
		{unix.SYS_FSETXATTR, fd, key, text("c"), 1, 0},
		{unix.SYS_FREMOVEXATTR, fd, key},
	}
	if runtime.GOARCH == "amd64" {
		calls = append(calls, [][]uintptr{
			{90, text(link), 0o604}, {92, text(link), same, same}, {94, text(file), same, same},
			{132, text(link), times(7, 8)}, {235, text(link), times(9, 10, 11, 12)}, {261, dir, name, times(13, 14, 15, 16)},
		}...)
	}
	if unix.Fchmodat(-1, "", 0, unix.AT_EMPTY_PATH) != unix.EOPNOTSUPP { //nolint:errorlint // Linux 6.6 added it
		calls = append(calls, []uintptr{unix.SYS_FCHMODAT2, dir, name, 0o605, 0})
	}
	for _, c := range calls {
		c = append(c, 0, 0, 0)
		_, _, errno := unix.Syscall6(c[0], c[1], c[2], c[3], c[4], c[5], 0)
		var stat unix.Stat_t
		value := make([]byte, 1)
		_, _ = unix.Getxattr(file, "user.key", value) // there may be none
		if err := unix.Stat(file, &stat); err != nil {
			return err
		}
		fmt.Printf("%d: error %d; %o %v %v %q\n", c[0], errno, stat.Mode, stat.Atim, stat.Mtim, value)
	}
	return nil
}

func TestTheKeeperGuardsAttributes(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		f := newFixture(t, 0)
		if slices.ContainsFunc(Probe().Lacks, func(text string) bool { return strings.Contains(text, "mode and times") }) {
			t.Skip("this machine lets no keeper read its commands' memory")
		}
		for _, name := range []string{"read/file", "closed/file", "work/file", "control/file"} {
			f.write(f.root+"/"+name, "x")
		}
		f.access.Read = append(f.access.Read, f.root+"/read")
		f.check(os.Symlink("file", f.root+"/control/link"))
		f.worksOutside("$probe attributes ../control/file ../control/link >unconfined")
		f.works("ln -s file link; $probe attributes file link >confined; diff unconfined confined")

		before := must(os.Stat(f.root + "/read/file"))
		refused := f.works("ln -s ../read/file out; $probe attributes ../read/file out")
		tried := map[int32]bool{}
		for line := range strings.Lines(refused) {
			var number int32
			if _, err := fmt.Sscanf(line, "%d: error 13;", &number); err != nil {
				t.Errorf("outside the workspace, call %s", line)
			}
			tried[number] = true
		}
		if after := must(os.Stat(f.root + "/read/file")); after.Mode() != before.Mode() || after.ModTime() != before.ModTime() {
			t.Errorf("the file became %v, %v", after.Mode(), after.ModTime())
		}
		tried[unix.SYS_FCHMODAT2] = true
		if want := slices.Sorted(maps.Keys(attributeCalls())); !slices.Equal(slices.Sorted(maps.Keys(tried)), want) {
			t.Errorf("of the calls %v, only these were tried: %v", want, tried)
		}

		f.stops("chmod 700 ../closed", "chmod 600 $root/closed/file", "touch -c ../closed/file", "cd ../closed && chmod 755 .",
			"chmod 600 /proc/$$/root$root/closed/file")
		// It sets the flags that the file has, as chattr would set others.
		f.stops(`perl -e 'ioctl(STDIN, 0x80086601, $flags) && ioctl(STDIN, 0x40086602, $flags) or die' <../read/file`)
		f.prints("chmod 640 /dev/stdin <file; stat -c %a file", "640")
		f.prints(`touch -hd @5 out; stat -c %Y out; chmod 600 absent file/x 2>&1 | cut -d: -f3; cp -a file "$TMPDIR"
			mkdir -p a/b; ln -s nowhere a/b/c; tar c a | tar xp -C ~; exec 5>gone; rm gone; chmod 600 /dev/fd/5`,
			"5\n No such file or directory\n Not a directory")
	})
}
