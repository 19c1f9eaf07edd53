package checkpoint

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// openPath opens a directory that need not be readable, by an absolute path with no link in it. "" is "/".
func openPath(path string) (dir, error) {
	fd, err := dir(unix.AT_FDCWD).openat("/", unix.O_PATH, 0)
	for name := range strings.SplitSeq(path, "/") {
		if err == nil && name != "" {
			parent := dir(fd)
			fd, err = parent.openat(name, unix.O_PATH|unix.O_DIRECTORY, 0)
			parent.close()
		}
	}
	return dir(fd), err
}

// chmod goes through /proc because fchmodat follows links, and fchmodat2 needs Linux 6.6.
func (d dir) chmod(name string, mode uint32) error {
	fd, err := d.openat(name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.ELOOP
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// born returns when an inode was made, or 0 if the file system does not say.
func (d dir) born(name string) int64 {
	var st unix.Statx_t
	err := unix.Statx(int(d), name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st)
	if err != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}
