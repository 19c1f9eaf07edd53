//go:build unix

// Package process holds what differs between systems in starting and ending
// processes.
package process

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Supported reports whether commands can run on this machine.
const Supported = true

// NewSession makes a process the leader of a session and group of its own, with no
// terminal: it can neither prompt on hermbox's nor type into it.
func NewSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// KillGroup kills the group that pid leads, if there still is one.
func KillGroup(pid int) { _ = syscall.Kill(-pid, syscall.SIGKILL) }

// Status returns an exit status as a shell reports it.
func Status(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// Buffered returns the number of bytes that are waiting in a pipe.
func Buffered(pipe *os.File) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), bytesWaiting) }) // a closed pipe holds none
	}
	return n
}
