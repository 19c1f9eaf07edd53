package confine

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
)

// A kernel is known by its Landlock version. Zero means none.
type kernel int

// The Landlock versions at which features arrived.
const (
	withTruncate   kernel = 3 // Linux 6.2; before it, any file could be emptied
	withIoctl      kernel = 5
	withScopes     kernel = 6 // Linux 6.12: signals and abstract sockets
	withUnixSocket kernel = 9 // sockets that have a path
)

func runningKernel() kernel {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	// Some kernels of the RHEL 9 family report version 6 without having all of it.
	if k := kernel(version); k != withScopes || k.acceptsRuleset() {
		return k
	}
	return withIoctl
}

func (k kernel) acceptsRuleset() bool {
	ruleset, err := k.createRuleset()
	if err == nil {
		unix.Close(int(ruleset))
	}
	return !errors.Is(err, unix.EINVAL)
}

// check returns an error if the kernel cannot keep the jail's promises. There is no
// best effort.
func (k kernel) check() error {
	const otherwise = "or choose another backend"
	switch {
	case k == 0:
		return abi.Errorf(abi.Unsupported, "this kernel cannot confine commands: Landlock is absent or switched off").
			WithHint("use Linux 6.2 or later with landlock in its lsm= boot option, %s", otherwise)
	case k < withTruncate:
		return abi.Errorf(abi.Unsupported, "this kernel cannot confine commands: Landlock version %d lets them empty any file", k).
			WithHint("use Linux 6.2 or later, %s", otherwise)
	case auditArch() == 0:
		return abi.Errorf(abi.Unsupported, "commands can be confined on amd64 and arm64 only").
			WithHint("use such a machine, %s", otherwise)
	}
	return nil
}

// Diagnose says whether commands can be confined here, and how far.
func Diagnose() []abi.Check { return runningKernel().diagnose() }

func (k kernel) diagnose() []abi.Check {
	if err := k.check(); err != nil {
		return []abi.Check{{Label: "confinement", Detail: err.Error()}}
	}
	detail := fmt.Sprintf("Landlock version %d and seccomp", k)
	if k < withUnixSocket {
		detail += "; Unix sockets are off even inside the workspace"
	}
	if k < withScopes {
		detail += "; signals to your other processes are not stopped before Linux 6.12"
	}
	return []abi.Check{{OK: true, Label: "confinement", Detail: detail}}
}
