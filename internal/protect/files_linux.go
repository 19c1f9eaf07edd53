package protect

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Every access to a root goes through inDir. It is stricter than os.Root, which follows a link that
// stays inside the root: here such a link would lead to the wrong file being judged or replaced.

const dirFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// inDir calls use with a directory that is reached through no link. If a command has taken away
// the permission that use needs, it is given back for as long as use runs.
func inDir(path string, use func(dir int) error) error {
	how := &unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	dir, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if isAbsent(err) {
		return err
	}
	if err == nil {
		err = use(dir)
		unix.Close(dir)
		if !errors.Is(err, unix.EACCES) {
			return err
		}
	}
	top, err := unix.Open("/", dirFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	return descend(top, strings.Split(path, "/")[1:], use)
}

// descend goes one name at a time.
func descend(parent int, names []string, use func(dir int) error) error {
	dir, err := unix.Openat(parent, names[0], dirFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if len(names) == 1 {
		defer permit(dir, 0o700)()
		return use(dir)
	}
	defer permit(dir, 0o100)()
	return descend(dir, names[1:], use)
}

// permit gives the owner's permission bits to a file that lacks them, until undo.
func permit(fd int, bits uint32) (undo func()) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&bits == bits ||
		unix.Chmod(procPath(fd), stat.Mode&0o7777|bits) != nil {
		return func() {}
	}
	return func() { _ = unix.Chmod(procPath(fd), stat.Mode&0o7777) } // it worked a moment ago
}

func procPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// isAbsent reports whether an error means that a path, followed through no link, leads nowhere.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func lstat(path string) (stat unix.Stat_t, err error) {
	err = inDir(filepath.Dir(path), func(dir int) error {
		return unix.Fstatat(dir, filepath.Base(path), &stat, unix.AT_SYMLINK_NOFOLLOW)
	})
	return stat, err
}

func exists(path string) bool {
	_, err := lstat(path)
	return err == nil
}

// A sighting is what was at a path at one moment. Its Type is "" for nothing, or a directory.
type sighting struct {
	version
	content []byte
	stat    unix.Stat_t
	// written is set if some process had the file open or mapped for writing, and unsure if that
	// cannot be told.
	written, unsure bool
}

// look reads a file of at most limit bytes. If opened is not nil, it is called with the file before
// the file is tested for writers and read.
func look(path string, limit int64, opened func(fd int)) (s sighting, _ error) {
	err := inDir(filepath.Dir(path), func(dir int) error {
		// O_PATH opens neither a pipe, which could block, nor what a link points to.
		fd, err := unix.Openat(dir, filepath.Base(path), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err := unix.Fstat(fd, &s.stat); err != nil {
			return err
		}
		switch s.stat.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			return nil
		case unix.S_IFLNK:
			target := make([]byte, unix.PathMax)
			n, err := unix.Readlinkat(fd, "", target)
			s.Type, s.content = typeLink, target[:max(n, 0)]
			return err
		case unix.S_IFREG:
			return s.read(fd, limit, opened)
		}
		s.Type = typeOther
		return nil
	})
	if isAbsent(err) {
		return sighting{}, nil
	}
	s.Mode, s.Sum = fs.FileMode(s.stat.Mode&0o777), sum(s.content)
	if s.Type == typeOther {
		s.Sum = hashOf(fmt.Sprint(s.stat.Ino, s.stat.Size, s.stat.Ctim))
	}
	return s, err
}

func (s *sighting) read(pathFD int, limit int64, opened func(fd int)) error {
	s.Type = typeOther
	fd, err := unix.Open(procPath(pathFD), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EWOULDBLOCK) {
		s.unsure = true
		return nil // its mode or a lease keeps it from being read, so it matches nothing trusted
	}
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	if opened != nil {
		opened(fd)
	}
	// The kernel refuses a read lease on a file that anybody can still write through.
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // closing does it too
	}
	s.written = errors.Is(err, unix.EAGAIN)
	s.unsure = err != nil && !s.written
	if s.stat.Size > limit {
		return nil
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err == nil && int64(len(content)) <= limit {
		s.Type, s.content = typeFile, content
	}
	return err
}

// errBusy reports that git holds a file's lock, or has just changed the file.
var errBusy = errors.New("git is writing it")

// A replacement is a file or link to put in a path's place.
type replacement struct {
	link    bool
	mode    fs.FileMode
	content []byte
	// mtime is the file's, unless it is zero.
	mtime unix.Timespec
	// over, if it is set, is the file that is to be replaced under git's lock, and no other.
	over *unix.Stat_t
}

// put replaces path at one stroke. The new inode cuts off whoever has the old one open, mapped or linked.
func (r replacement) put(path string) error {
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	name := filepath.Base(path)
	return inDir(filepath.Dir(path), func(dir int) error {
		temp := ".hermbox-" + rand.Text()
		defer unix.Unlinkat(dir, temp, 0) //nolint:errcheck // it is gone unless something failed
		if err := r.create(dir, temp); err != nil {
			return err
		}
		if r.over != nil {
			return renameAsGit(dir, temp, name, r.over)
		}
		_ = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) // an empty directory may stand there
		return unix.Renameat(dir, temp, dir, name)
	})
}

func (r replacement) create(dir int, name string) error {
	if r.link {
		return unix.Symlinkat(string(r.content), dir, name)
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(r.content)
	if err = errors.Join(err, file.Chmod(r.mode), file.Close()); err != nil || r.mtime.Nano() == 0 {
		return err
	}
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{r.mtime, r.mtime}, unix.AT_SYMLINK_NOFOLLOW)
}

// renameAsGit holds git's lock for three system calls, since a git that finds it taken fails.
func renameAsGit(dir int, temp, name string, over *unix.Stat_t) error {
	lock := name + ".lock"
	err := unix.Renameat2(dir, temp, dir, lock, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS has no such rename
		err = unix.Linkat(dir, temp, dir, lock, 0)
	}
	if errors.Is(err, unix.EEXIST) {
		return errBusy
	}
	if err != nil {
		return err
	}
	var now unix.Stat_t
	err = unix.Fstatat(dir, name, &now, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || now.Ino != over.Ino || now.Ctim != over.Ctim || now.Size != over.Size {
		return errors.Join(errBusy, unix.Unlinkat(dir, lock, 0))
	}
	return unix.Renameat(dir, lock, dir, name)
}

func makeDirs(path string) error {
	err := inDir(path, func(int) error { return nil })
	if !errors.Is(err, unix.ENOENT) {
		return err
	}
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	return inDir(filepath.Dir(path), func(dir int) error { return unix.Mkdirat(dir, filepath.Base(path), 0o777) })
}

// unlink removes a file, or with AT_REMOVEDIR an empty directory.
func unlink(path string, flags int) error {
	err := inDir(filepath.Dir(path), func(dir int) error { return unix.Unlinkat(dir, filepath.Base(path), flags) })
	if isAbsent(err) {
		return nil
	}
	return err
}

func move(from, to string) error {
	return inDir(filepath.Dir(from), func(source int) error {
		return inDir(filepath.Dir(to), func(target int) error {
			return unix.Renameat(source, filepath.Base(from), target, filepath.Base(to))
		})
	})
}

// readDir lists a directory that inDir has opened.
func readDir(dir int) ([]os.DirEntry, error) {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), procPath(dir))
	defer file.Close()
	return file.ReadDir(-1)
}
