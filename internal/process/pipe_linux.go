package process

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Widen lets a pipe hold more, so that its two ends wake each other less often. It does
// nothing to another kind of file, or once the user's pipes have used up their allowance.
func Widen(pipe *os.File, size int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}

// QuietPipe is [os.Pipe], but writes do not wake this process until reader is first called.
// It must be called in the end, for that file to be closed.
func QuietPipe() (reader func() *os.File, w *os.File, _ error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, os.NewSyscallError("pipe2", err)
	}
	reader = sync.OnceValue(func() *os.File {
		_ = unix.SetNonblock(ends[0], true) // it fails only for a closed descriptor
		return os.NewFile(uintptr(ends[0]), "|0")
	})
	return reader, os.NewFile(uintptr(ends[1]), "|1"), nil
}
