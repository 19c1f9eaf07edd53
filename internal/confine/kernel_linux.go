package confine

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A kernel is known by its Landlock version. Zero means none.
type kernel int

// The Landlock versions at which features arrived.
const (
	withRename     kernel = 2 // Linux 5.19; before it, no file could move to another directory
	withTruncate   kernel = 3 // Linux 6.2
	withIoctl      kernel = 5
	withScopes     kernel = 6 // Linux 6.12: signals and abstract sockets
	withUnixSocket kernel = 9 // sockets that have a path
)

// runningKernel returns no more than limit, unless that is zero.
func runningKernel(limit kernel) kernel {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	k := kernel(version)
	if limit != 0 {
		k = min(k, limit)
	}
	if k != withScopes {
		return k
	}
	// Some kernels of the RHEL 9 family report this version without having all of it.
	set, err := newRuleset(0, unix.LANDLOCK_SCOPE_SIGNAL|unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)
	if errors.Is(err, unix.EINVAL) {
		return withIoctl
	}
	if err == nil {
		set.close()
	}
	return k
}
