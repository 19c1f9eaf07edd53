package secrets

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// HideProcess makes this process non-dumpable, so that the commands it starts
// cannot read its environment or memory through /proc or ptrace.
//
// It does not stop root, does not hide the parent shell's environment, and is
// not inherited by programs that this process executes.
func HideProcess() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf(
			"cannot hide hermbox's environment from commands: %w; allow prctl(PR_SET_DUMPABLE) in the seccomp profile",
			err)
	}
	return nil
}
