//go:build linux || darwin

package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const supported = true

// A dir is an open directory. Its methods take one name, and follow no link. [os.Root] would follow those that stay
// inside it, such as one to a hidden file.
type dir int

func (d dir) openat(name string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(int(d), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func (d dir) open(name string) (dir, error) {
	fd, err := d.openat(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	return dir(fd), err
}

func (d dir) close() { unix.Close(int(d)) }

// names lists the directory, but stops once it has more than limit.
func (d dir) names(limit int64) ([]string, error) {
	if _, err := unix.Seek(int(d), 0, 0); err != nil {
		return nil, err
	}
	var names []string
	var buffer [8 << 10]byte
	for int64(len(names)) <= limit {
		n, err := unix.ReadDirent(int(d), buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	return names, nil
}

// stat gives an absent entry for a name that does not exist.
func (d dir) stat(name string) (entry, error) {
	var st unix.Stat_t
	for {
		switch err := unix.Fstatat(int(d), name, &st, unix.AT_SYMLINK_NOFOLLOW); {
		case err == nil:
			return entryOf(name, &st), nil
		case gone(err):
			return entry{name: name}, nil
		case !errors.Is(err, unix.EINTR):
			return entry{name: name}, err
		}
	}
}

func entryOf(name string, st *unix.Stat_t) entry {
	e := entry{
		name: name, typ: special, mode: uint32(st.Mode & 0o7777), uid: st.Uid, gid: st.Gid, //nolint:unconvert // macOS
		stamp: stamp{st.Size, st.Mtim.Nano(), st.Ctim.Nano(), st.Ino},
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.typ, e.linked = regular, st.Nlink > 1
	case unix.S_IFDIR:
		e.typ = folder
	case unix.S_IFLNK:
		e.typ, e.mode, e.linked = symlink, 0, st.Nlink > 1
	}
	return e
}

// openFile opens a regular file. Anything else counts as gone, and is not waited for.
func (d dir) openFile(name string) (*os.File, entry, error) {
	fd, err := d.openat(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, entry{}, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = unix.ENOENT
	}
	if err != nil {
		unix.Close(fd)
		return nil, entry{}, err
	}
	return os.NewFile(uintptr(fd), name), entryOf(name, &st), nil
}

func (d dir) readlink(name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(int(d), name, target[:])
	if errors.Is(err, unix.EINVAL) {
		err = unix.ENOENT // no longer a link
	}
	return string(target[:max(n, 0)]), err
}

func (d dir) create(name string) (*os.File, error) {
	fd, err := d.openat(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (d dir) mkdir(name string) error           { return unix.Mkdirat(int(d), name, 0o700) }
func (d dir) symlink(target, name string) error { return unix.Symlinkat(target, int(d), name) }
func (d dir) writable() bool                    { return unix.Faccessat(int(d), ".", unix.W_OK, 0) == nil }

func (d dir) move(name string, to dir, newName string) error {
	return unix.Renameat(int(d), name, int(to), newName)
}

func (d dir) link(name string, to dir, newName string) error {
	return unix.Linkat(int(d), name, int(to), newName, 0)
}

func (d dir) remove(e entry) error {
	if e.typ == folder {
		return unix.Unlinkat(int(d), e.name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(int(d), e.name, 0)
}

func (d dir) chown(name string, uid, gid uint32) error {
	return unix.Fchownat(int(d), name, int(uid), int(gid), unix.AT_SYMLINK_NOFOLLOW)
}

func (d dir) setTime(name string, t time.Time) error {
	at := unix.NsecToTimespec(t.UnixNano())
	return unix.UtimesNanoAt(int(d), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

// touch sets a file's time from the clock that stamps files, which lags [time.Now].
func touch(path string) error { return unix.Utimes(path, nil) }

// diskSpace returns the free and the total bytes where path is.
func diskSpace(path string) (free, total int64, err error) {
	var st unix.Statfs_t
	err = unix.Statfs(path, &st)
	return int64(st.Bavail) * int64(st.Bsize), int64(st.Blocks) * int64(st.Bsize), err //nolint:unconvert // macOS
}

// gone reports whether err says that a name is missing, or is no longer the kind of thing that it was.
func gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) ||
		errors.Is(err, unix.ENXIO)
}

func diskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
