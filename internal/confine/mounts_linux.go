package confine

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A full jail's keeper sees the host's files, but for a tmpfs in the place of /proc, where it
// keeps its own mounts. Commands see only viewRoot.
const (
	stage     = "/proc"
	stageProc = stage + "/proc"
	// blankFile and blankDir cannot be opened, and are mounted over what is hidden.
	blankFile = stage + "/blank-file"
	blankDir  = stage + "/blank-dir"

	// Each view has its own tmpfs here.
	viewStage = stage + "/view"
	viewTree  = viewStage + "/tree" // directories, links and mount points
	viewPins  = viewStage + "/pins"
	// viewRoot is viewTree, read-only, with everything mounted on it. It lies on top of the host's
	// root, so that only the thread that put it there can still name the host's files. It is that
	// thread's working directory.
	viewRoot = "."
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// setUpNamespaces makes what a jail's views share.
func setUpNamespaces(network bool) error {
	// First of all, so that no mount made here shows outside.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detaching the mount namespace: %w", err)
	}
	timeFlags, err := accessTimeFlags("/proc")
	if err != nil {
		return err
	}
	for _, m := range []struct {
		kind, path, options string
		flags               uintptr
	}{
		{"tmpfs", stage, "mode=0700", inert},
		{"proc", stageProc, "", inert | timeFlags},
		{"devpts", stage + "/dev/pts", "newinstance,ptmxmode=0666,mode=0620", unix.MS_NOSUID | unix.MS_NOEXEC},
		{"tmpfs", stage + "/dev/shm", "mode=1777", unix.MS_NOSUID | unix.MS_NODEV},
	} {
		if err := mountNew(m.kind, m.path, m.flags, m.options); err != nil {
			return err
		}
	}
	if err := mountNew("mqueue", stage+"/dev/mqueue", inert, ""); err != nil {
		os.Remove(stage + "/dev/mqueue") // not every kernel has it
	}
	if err := os.Mkdir(blankDir, 0); err != nil {
		return err
	}
	if err := os.WriteFile(blankFile, nil, 0); err != nil {
		return err
	}
	if !network {
		if err := startLoopback(); err != nil {
			return fmt.Errorf("starting the loopback: %w", err)
		}
	}
	if err := protectProc(); err != nil {
		return err
	}

	// What views need is tried now, while there is still another kind of jail to choose.
	t := newThread()
	defer close(t)
	return t.do(func() error {
		if err := mountView(); err != nil {
			return err
		}
		return os.NewSyscallError("chroot", unix.Chroot(viewRoot))
	})
}

// accessTimeFlags returns how a mount keeps access times. A user's /proc must do as the host's does.
func accessTimeFlags(path string) (flags uintptr, _ error) {
	var mount unix.Statfs_t
	if err := unix.Statfs(path, &mount); err != nil {
		return 0, os.NewSyscallError("statfs", err)
	}
	if mount.Flags&unix.ST_NOATIME != 0 {
		flags = unix.MS_NOATIME
	} else if mount.Flags&unix.ST_RELATIME == 0 {
		flags = unix.MS_STRICTATIME
	}
	if mount.Flags&unix.ST_NODIRATIME != 0 {
		flags |= unix.MS_NODIRATIME
	}
	return flags, nil
}

// protectProc closes the machine's own part of /proc, which root could use without a capability.
func protectProc() error {
	if os.Geteuid() != 0 {
		return nil
	}
	entries, err := os.ReadDir(stageProc)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if entry.Name() == "1" || entry.Type() == fs.ModeSymlink {
			continue
		}
		path := stageProc + "/" + entry.Name()
		source := path
		if info.Mode().IsRegular() && info.Mode()&0o004 == 0 {
			source = blankFile
		}
		if err := bind(source, path, readOnly); err != nil {
			return err
		}
	}
	return nil
}

// mountView gives the calling thread a mount namespace with an empty viewRoot.
func mountView() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making a mount namespace: %w", err)
	}
	unix.Umask(0) // it is now this thread's own
	if err := mountNew("tmpfs", viewStage, unix.MS_NOSUID|unix.MS_NODEV, "mode=0700"); err != nil {
		return err
	}
	for _, dir := range []string{viewTree, viewPins} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	if err := bind(viewTree, "/", readOnly); err != nil {
		return err
	}
	return os.Chdir("/..") // unlike "/", this leads to what is mounted there
}

func mountNew(kind, path string, flags uintptr, options string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, path, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", kind, err)
	}
	return nil
}

// The attributes of a bound tree.
const (
	writable = unix.MOUNT_ATTR_NOSUID
	readOnly = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

// bind mounts the tree at source on target. It follows no link in either.
func bind(source, target string, attributes uint64) error {
	from, err := openPath(source)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	onto, err := openPath(target)
	if err != nil {
		return err
	}
	defer unix.Close(onto)
	if err := bindOpened(from, onto, attributes, unix.AT_RECURSIVE); err != nil {
		return fmt.Errorf("mounting %s: %w", source, err)
	}
	return nil
}

func bindOpened(from, onto int, attributes uint64, recursive uint) error {
	tree, err := unix.OpenTree(from, "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|recursive)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	// What the host mounts later arrives without the attributes, so only a writable tree may follow it.
	attr := unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}
	if attributes == writable {
		attr.Propagation = unix.MS_SLAVE
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", onto, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// unbind removes all that is mounted on a path.
func unbind(path string) {
	for unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
		continue
	}
}

// openPath refers to a file without opening it, and refuses a path that holds a link.
func openPath(path string) (int, error) { return openPathWith(path, 0) }

func openPathWith(path string, flags uint64) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}
