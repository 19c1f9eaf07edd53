package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
)

// errNotHidden is the cause of an error that leaves a denied path open.
var errNotHidden = errors.New("cannot hide")

// covers are mounts over single paths in a view, which hide them or make them read-only. The kernel
// drops one when the host replaces or removes its file, so they are checked again and again.
type covers struct {
	rules rules

	readOnly []string // as last applied
	pinned   map[string]bool
}

// refresh covers the paths that exist and have no cover.
func (c *covers) refresh(denied, hidden, readOnly []string) error {
	listChanged := !slices.Equal(c.readOnly, readOnly)
	for _, path := range c.readOnly {
		if listChanged && !slices.Contains(readOnly, path) {
			c.uncover(path)
		}
	}
	c.readOnly = readOnly

	newlyDenied, denyErr := c.deny(denied)
	newlyHidden, hideErr := coverReachable(hidden, hide)
	newlyReadOnly, readOnlyErr := coverReachable(readOnly, makeReadOnly)
	var pinErr error
	if listChanged || newlyDenied || newlyHidden || newlyReadOnly {
		pinErr = c.pinParents(slices.Concat(denied, hidden, readOnly))
	}
	return errors.Join(denyErr, hideErr, readOnlyErr, pinErr)
}

// deny hides paths under all their names, and reports whether that took a new mount.
func (c *covers) deny(denied []string) (bool, error) {
	var covered []string
	for _, path := range denied {
		isNew, err := hide(path)
		if err != nil {
			return false, fmt.Errorf("%w %s: %w", errNotHidden, path, err)
		}
		if isNew {
			covered = append(covered, path)
		}
	}
	if covered == nil {
		return false, nil
	}
	for _, name := range findHardLinks(covered, c.rules.list(RuleWrite)) {
		if _, err := hide(name); err != nil {
			return true, fmt.Errorf("%w %s: %w", errNotHidden, name, err)
		}
	}
	return true, nil
}

// coverReachable passes over a path that leads through a link, or through another user's directory.
func coverReachable(list []string, cover func(string) (bool, error)) (anyNew bool, _ error) {
	var errs []error
	for _, path := range list {
		isNew, err := cover(path)
		anyNew = anyNew || isNew
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.ELOOP) {
			errs = append(errs, fmt.Errorf("protecting %s: %w", path, err))
		}
	}
	return anyNew, errors.Join(errs...)
}

// uncover makes a path writable again.
func (c *covers) uncover(path string) {
	if c.rules.judge(path).Rule != RuleWrite || c.rules.byPath[path] != "" {
		return
	}
	target, err := openInView(path)
	if err != nil {
		return
	}
	defer unix.Close(target)
	if !isBlank(target) {
		_ = unix.Unmount(viewRoot+path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // it may have had no cover
	}
}

// hideSockets hides the host's sockets, but for those that the access names.
func (c *covers) hideSockets(sockets []string) error {
	for _, path := range sockets {
		verdict := c.rules.judge(path)
		if !verdict.Read || verdict.Rule == RulePrivate || c.rules.byPath[path] == RuleWrite {
			continue
		}
		if info, err := os.Lstat(viewRoot + path); err != nil || info.Mode().Type() != fs.ModeSocket {
			continue
		}
		if _, err := hide(path); err != nil {
			return fmt.Errorf("closing the socket %s: %w", path, err)
		}
	}
	return nil
}

// openInView refers to a path as commands see it, and to a link itself.
func openInView(path string) (int, error) { return openPathWith(viewRoot+path, unix.O_NOFOLLOW) }

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// cover calls mount with the path opened, if it exists, and reports whether that made a mount.
func cover(path string, mount func(target int) (bool, error)) (bool, error) {
	target, err := openInView(path)
	isNew := false
	if err == nil {
		defer unix.Close(target)
		isNew, err = mount(target)
	}
	if isMissing(err) {
		return false, nil
	}
	return isNew && err == nil, err
}

func hide(path string) (bool, error) {
	return cover(path, func(target int) (bool, error) {
		if isBlank(target) {
			return false, nil
		}
		return true, mountBlank(target)
	})
}

func makeReadOnly(path string) (bool, error) {
	return cover(path, func(target int) (bool, error) {
		var mount unix.Statfs_t
		if err := unix.Fstatfs(target, &mount); err != nil || mount.Flags&unix.ST_RDONLY != 0 {
			return false, err
		}
		return true, bindOpened(target, target, readOnly, unix.AT_RECURSIVE)
	})
}

func isBlank(fd int) bool {
	var stat, blank unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&0o777 != 0 || unix.Stat(blankFile, &blank) != nil {
		return false
	}
	return stat.Dev == blank.Dev
}

func mountBlank(target int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(target, &stat); err != nil {
		return err
	}
	path := blankFile
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		path = blankDir
	}
	blank, err := openPath(path)
	if err != nil {
		return err
	}
	defer unix.Close(blank)
	return bindOpened(blank, target, readOnly, 0)
}

// pinParents keeps commands from renaming the directories above those of the paths that exist.
func (c *covers) pinParents(list []string) error {
	wanted, seen := map[string]bool{}, map[string]bool{}
	writes := c.rules.list(RuleWrite)
	canRename := func(dir string) bool { return paths.WithinAny(filepath.Dir(dir), writes) }
	for _, path := range list {
		if _, err := os.Lstat(viewRoot + path); err != nil {
			continue
		}
		for dir := filepath.Dir(path); !seen[dir] && canRename(dir); dir = filepath.Dir(dir) {
			seen[dir] = true
			name, err := c.pin(dir)
			if err != nil && !isMissing(err) && !errors.Is(err, unix.ELOOP) {
				return fmt.Errorf("protecting %s: %w", dir, err)
			}
			wanted[name] = true
		}
	}
	for name := range c.pinned {
		if !wanted[name] {
			unbind(name)
			delete(c.pinned, name)
		}
	}
	return nil
}

// pin makes a directory a mount point, which cannot be renamed or removed, and returns where.
// That is out of commands' sight: a mount in their way would stop files from moving in and out.
func (c *covers) pin(dir string) (string, error) {
	source, err := openPath(dir)
	if err != nil {
		return "", err
	}
	defer unix.Close(source)
	var stat unix.Stat_t
	if err := unix.Fstat(source, &stat); err != nil {
		return "", err
	}
	// The mount holds the inode, so no other directory can get its number.
	name := fmt.Sprintf("%s/%d-%d", viewPins, stat.Dev, stat.Ino)
	if c.pinned[name] {
		return name, nil
	}
	if err := os.MkdirAll(name, 0o700); err != nil {
		return "", err
	}
	spot, err := openPath(name)
	if err != nil {
		return "", err
	}
	defer unix.Close(spot)
	if err := bindOpened(source, spot, readOnly, unix.AT_RECURSIVE); err != nil {
		return "", err
	}
	c.pinned[name] = true
	return name, bind(blankDir, name, readOnly)
}

// findHardLinks returns all the names, under roots, of the files under hidden that have several.
// Such files are rare, and only then are the roots searched.
func findHardLinks(hidden, roots []string) (names []string) {
	type inode struct{ dev, ino uint64 }
	walk := func(dirs []string, visit func(string, inode)) {
		for _, dir := range dirs {
			_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				var stat syscall.Stat_t
				if err == nil && entry.Type().IsRegular() && syscall.Lstat(path, &stat) == nil && stat.Nlink > 1 {
					visit(path, inode{uint64(stat.Dev), stat.Ino}) //nolint:unconvert // not on every processor
				}
				return nil // what cannot be listed here, commands cannot list either
			})
		}
	}
	linked := map[inode]bool{}
	walk(hidden, func(_ string, id inode) { linked[id] = true })
	if len(linked) == 0 {
		return nil
	}
	walk(roots, func(path string, id inode) {
		if linked[id] {
			names = append(names, path)
		}
	})
	return names
}
