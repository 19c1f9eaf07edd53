//go:build unix

// Package pty makes pseudo-terminals on this machine, and joins them to a caller's terminal.
package pty

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/runtime/console"
)

// Open returns the two ends of a new pseudo-terminal.
func Open(size console.Size) (master, slave *os.File, err error) {
	master, slave, err = pty.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("making a pseudo-terminal: %w", err)
	}
	resize(master, size)
	return master, slave, nil
}

// NewSession makes a process the leader of a session whose terminal is its standard input.
func NewSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true, Setctty: true} }

func resize(master *os.File, size console.Size) {
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // one that is closed needs no size
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
}

// Relay takes over a master, and joins it to a terminal. finish is for when the process has ended: it
// passes on what is left to show, and hangs up whatever still has the other end.
func Relay(given *os.File, terminal console.Terminal) (finish func(), _ error) {
	defer given.Close()
	master, err := withDeadlines(given)
	if err != nil {
		return nil, err
	}
	shown := make(chan struct{})
	go io.Copy(master, terminal.Keys) //nolint:errcheck // a process need not read its keys
	go func() {
		defer close(shown)
		if _, err := io.Copy(terminal.Screen, master); errors.Is(err, os.ErrDeadlineExceeded) {
			showRest(terminal.Screen, master)
		}
	}()
	go func() {
		for {
			select {
			case size := <-terminal.Resized:
				resize(master, size)
			case <-shown:
				return
			}
		}
	}()
	return func() {
		_ = master.SetReadDeadline(time.Now()) // without deadlines, the read ends with the last process
		<-shown
		master.Close()
	}, nil
}

func withDeadlines(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fd), "pseudo-terminal"), nil
}

// showRest does not wait for more, and stops well past what a pseudo-terminal can hold, in case a
// process that was left behind goes on writing.
func showRest(screen io.Writer, master *os.File) {
	raw, err := master.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // it is still open
		buffer := make([]byte, 32<<10)
		for left := 1 << 20; left > 0; {
			n, _ := unix.Read(int(fd), buffer) // an error says that nothing is left
			if n <= 0 {
				return
			}
			if _, err := screen.Write(buffer[:n]); err != nil {
				return
			}
			left -= n
		}
	})
}
