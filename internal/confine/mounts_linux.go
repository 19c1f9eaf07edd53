package confine

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// mountReadOnly gives the calling thread a view of the files in which only the
// writable paths can change. Landlock has no rule for chmod, and root owns the whole
// system even without capabilities. A user who may not mount goes without.
func mountReadOnly(writable []string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); errors.Is(err, unix.EPERM) {
		return nil
	} else if err != nil {
		return fmt.Errorf("making a mount namespace: %w", err)
	}
	// First of all, so that no mount made here shows outside.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detaching the mount namespace: %w", err)
	}

	type bind struct{ place, copy int }
	var binds []bind
	for _, path := range writable {
		place, err := openPath(path, unix.RESOLVE_NO_SYMLINKS)
		if err != nil {
			return fmt.Errorf("opening %s: %w", path, err)
		}
		defer unix.Close(place)
		copied, err := unix.OpenTree(place, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return fmt.Errorf("copying the mount of %s: %w", path, err)
		}
		defer unix.Close(copied)
		binds = append(binds, bind{place, copied})
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making mounts read-only: %w", err)
	}
	for i, b := range binds {
		if err := unix.MoveMount(b.copy, "", b.place, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
			return fmt.Errorf("mounting %s: %w", writable[i], err)
		}
	}
	return nil
}
