package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Landlock takes three system calls. They are made here because go-landlock links
// C code whenever cgo is on, to reach every thread, and only one is confined here.

const (
	listRight    = unix.LANDLOCK_ACCESS_FS_READ_DIR
	socketRight  = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	readRights   = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | listRight
	deviceRights = unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR
	// fileRights are those that apply to something other than a directory.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | socketRight
)

// rights returns all that the kernel can deny on files. The network is left to namespaces and
// seccomp, which cover every protocol on every kernel.
func (k kernel) rights() uint64 {
	var rights uint64 = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1
	if k >= withTruncate {
		rights |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if k >= withIoctl {
		rights |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if k >= withUnixSocket {
		rights |= socketRight
	}
	return rights
}

// restrictSignals keeps the calling thread and its children from signalling other processes and
// reaching their abstract sockets. All of a Landlock-only jail is under this one restriction, so
// that its views are not kept apart.
func (k kernel) restrictSignals() error {
	if k < withScopes {
		return nil
	}
	// Moving files is denied by any ruleset that does not allow it.
	const move = unix.LANDLOCK_ACCESS_FS_REFER
	set, err := newRuleset(move, unix.LANDLOCK_SCOPE_SIGNAL|unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)
	if err != nil {
		return err
	}
	defer set.close()
	if err := set.allow("/", move, 0); err != nil {
		return err
	}
	return set.enforce()
}

// restrictFiles confines the calling thread to what the rules allow.
func (k kernel) restrictFiles(r rules, kind Kind, access backend.Access) error {
	if k < withRename {
		return nil // only a full jail gets here, and its mounts hold by themselves
	}
	var scopes uint64
	if kind == Full && access.Network && k >= withScopes {
		scopes = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	set, err := newRuleset(k.rights(), scopes)
	if err != nil {
		return err
	}
	defer set.close()

	// A socket that is served from outside must be named, even in the workspace. Those served
	// under this same ruleset need no rule, and those of other views are found in private places.
	writeRights := k.rights() &^ deviceRights
	for _, path := range r.list(RuleWrite, RuleDevice, RulePrivate) {
		rights := writeRights &^ socketRight
		hasHostsFiles := holdsAny(path, r.list(RuleNone, RuleRead, RuleWrite))
		if path == access.Home || r.byPath[path] == RulePrivate && !hasHostsFiles {
			rights = writeRights
		}
		err := set.allow(path, rights, writeRights)
		if err != nil && r.byPath[path] == RuleWrite && r.judge(path).Read {
			return err
		}
	}
	if kind == Full {
		err = set.allowView(writeRights)
	} else {
		err = set.allowReading(r)
	}
	if err != nil {
		return err
	}
	if err := set.enforce(); err != nil {
		return err
	}
	return checkRulesHold(access.Write)
}

// allowView allows reading by place and not by inode, which the host may replace. Mounts decide
// what is there to read.
func (set ruleset) allowView(writeRights uint64) error {
	if err := set.allow("/", readRights, 0); err != nil {
		return err
	}
	// Debuggers write to /proc/PID/mem.
	return set.allow("/proc", writeRights&fileRights&^socketRight, 0)
}

// allowReading is for a jail without mounts. Landlock can only allow, so a closed path costs a
// rule for each of its neighbours.
func (set ruleset) allowReading(r rules) error {
	closed := r.closed()
	var allow func(path string) error
	allow = func(path string) error {
		if !r.judge(path).Read {
			return nil
		}
		if !slices.ContainsFunc(closed, func(inner string) bool { return nextName(path, inner) != "" }) {
			return set.allow(path, readRights, readRights)
		}
		// The right to list reaches all the way down. In /etc and /sys, names are no secret.
		hasClosedDir := slices.ContainsFunc(closed, func(inner string) bool {
			info, err := os.Stat(inner)
			return nextName(path, inner) != "" && err == nil && info.IsDir()
		})
		if path == "/etc" || path == "/sys" || !hasClosedDir {
			if err := set.allow(path, listRight, readRights); err != nil {
				return err
			}
		}
		entries, _ := os.ReadDir(path) // what cannot be listed stays closed
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				continue
			}
			err := allow(filepath.Join(path, entry.Name()))
			if err != nil && !isMissing(err) && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
		return nil
	}
	for _, path := range r.list(RuleSystem, RuleRead) {
		if err := allow(path); err != nil && !isMissing(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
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
			return abi.Errorf(abi.Unsupported,
				"a jail cannot be given %s, which is on a 9p file system such as WSL's /mnt/c", path).
				WithHint("move it to a Linux file system, or choose another backend")
		}
		file.Close()
	}
	return nil
}

// A ruleset denies the rights that it was made with, wherever they are not allowed.
type ruleset uintptr

func newRuleset(rights, scopes uint64) (ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: rights, Scoped: scopes}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return 0, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return ruleset(fd), nil
}

func (set ruleset) close() { unix.Close(int(set)) }

// allow gives rights to all that is beneath a directory, or else to a single file.
func (set ruleset) allow(path string, forDir, forFile uint64) error {
	fd, err := openPath(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: forDir, Parent_fd: int32(fd)}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rule.Allowed_access = forFile & fileRights
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		uintptr(set), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("allowing %s: %w", path, errno)
	}
	return nil
}

func (set ruleset) enforce() error {
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(set), 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}
