package process

import (
	"os"

	"golang.org/x/sys/unix"
)

// Widen lets a pipe hold more, so that its two ends wake each other less often. It does
// nothing to another kind of file, or once the user's pipes have used up their allowance.
func Widen(pipe *os.File, size int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}
