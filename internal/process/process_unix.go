//go:build unix

// Package process holds what differs between systems in starting and ending
// processes.
package process

import (
	"errors"
	"os"
	"runtime"
	"strconv"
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

// Unblock undoes what passing a pipe to a process does: closing it ends a write again.
func Unblock(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetNonblock(int(fd), true) }) // a closed pipe blocks nobody
	}
}

// Block makes a pipe fit for a program to read. Passing it on does that only for one from [os.Pipe].
func Block(pipe *os.File) error { return unix.SetNonblock(int(pipe.Fd()), false) }

// Buffered returns the number of bytes that are waiting in a pipe.
func Buffered(pipe *os.File) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), bytesWaiting) }) // a closed pipe holds none
	}
	return n
}

// HasWriter reports whether any process can still write to a pipe. A closed pipe has no writer.
func HasWriter(pipe *os.File) (has bool) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		for {
			if _, err := unix.Poll(polled, 0); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		has = polled[0].Revents&unix.POLLHUP == 0
	})
	return has
}

// Inode returns the number by which /proc names a pipe, or zero if the file is closed.
func Inode(file *os.File) uint64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}

// CloseInherited closes what hermbox was left by its own parent, from a descriptor up. It must neither reach a command
// nor keep somebody waiting for the end of a pipe.
func CloseInherited(from int) error {
	dir := "/dev/fd"
	if runtime.GOOS == "linux" {
		dir = "/proc/self/fd" // which a container is surer to have
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 && fd >= from {
			unix.Close(fd)
		}
	}
	return err
}
