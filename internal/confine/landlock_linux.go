package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Landlock takes three system calls. They are made here because go-landlock links
// C code whenever cgo is on, to reach every thread, and only one is confined here.

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// fileRights are those that apply to something other than a directory.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	deviceRights = unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR
)

// ruleset denies everything that the kernel can deny. The network is left to
// seccomp, which covers every protocol on every kernel.
func (k kernel) ruleset() unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1}
	if k >= withIoctl {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if k >= withScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if k >= withUnixSocket {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	return attr
}

func (k kernel) createRuleset() (uintptr, error) {
	attr := k.ruleset()
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return 0, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return ruleset, nil
}

// restrictFiles confines the calling thread to the system's files and to access.
func (k kernel) restrictFiles(access backend.Access) error {
	ruleset, err := k.createRuleset()
	if err != nil {
		return err
	}
	defer unix.Close(int(ruleset))

	writeRights := k.ruleset().Handled_access_fs &^ deviceRights
	for _, grant := range []struct {
		paths    []string
		rights   uint64
		resolve  uint64
		optional bool
	}{
		{systemPaths(access.Hidden), readRights, unix.RESOLVE_NO_SYMLINKS, true},
		{strings.Fields(devices), writeRights, 0, true},
		{[]string{thisProgram}, readRights, 0, false},
		// A link here was put in after the paths were checked, perhaps by a jailed command.
		{access.Read, readRights, unix.RESOLVE_NO_SYMLINKS, false},
		{access.Write, writeRights, unix.RESOLVE_NO_SYMLINKS, false},
	} {
		for _, path := range grant.paths {
			err := allow(ruleset, path, grant.rights, grant.resolve)
			if err != nil && (!grant.optional || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)) {
				return fmt.Errorf("allowing %s: %w", path, err)
			}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return checkRulesHold(access.Write)
}

// checkRulesHold finds a path that is denied in spite of its rule. That happens on 9p, which
// makes a new inode for each lookup, and is how WSL mounts the drives of Windows.
func checkRulesHold(paths []string) error {
	for _, path := range paths {
		var mounted unix.Statfs_t
		if unix.Statfs(path, &mounted) != nil || mounted.Type != unix.V9FS_MAGIC {
			continue
		}
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrPermission) {
			return abi.Errorf(abi.Unsupported, "a jail cannot be given %s, which is on a 9p file system such as WSL's /mnt/c", path).
				WithHint("move it to a Linux file system, or choose another backend")
		}
		file.Close()
	}
	return nil
}

func allow(ruleset uintptr, path string, rights, resolve uint64) error {
	fd, err := openPath(path, resolve)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	} else {
		// A socket that is served from outside must be named, even in the workspace.
		// Those served from inside the jail need no rule.
		rights &^= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func openPath(path string, resolve uint64) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve})
}
