package resident

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	// slots bounds the resident processes of a profile, and their files.
	slots = 32
	// idleLimit is how long a resident process waits for its next caller.
	idleLimit = 2 * time.Minute

	// This program is a resident process if its command line is this name and a socket. It inherits the listener.
	residentName = "hermbox-resident"
	listenerFD   = 3
	lockSuffix   = ".lock"
)

// A slot is the place of one resident process: a socket, and a file that its caller keeps locked.
type slot struct {
	path      string // of the socket
	dir, lock int
	name      string
}

// stateDir returns hermbox's directory in the main profile, or "" if it would take package config to find it.
func stateDir() string {
	profile := os.Getenv("HERMES_HOME")
	if home := os.Getenv("HOME"); profile == "" && home != "" {
		profile = home + "/.hermes"
	}
	if profile == "" || profile[0] != '/' {
		return ""
	}
	return profile + "/hermbox"
}

// takeSlot locks the slot of an identity. It fails if another caller has it, or the profile has not been used.
func takeSlot(state string, id identity) (_ *slot, err error) {
	var stat syscall.Stat_t
	// Under sudo, the profile may be another user's.
	if syscall.Stat(state, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return nil, os.ErrPermission
	}
	dir, name := state+"/resident", strconv.FormatUint(id.digest()>>32%slots, 10)
	s := &slot{path: dir + "/" + name, name: name, lock: -1}
	_ = syscall.Mkdir(dir, 0o700) // it is usually there
	if s.dir, err = syscall.Open(dir, syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.release()
		}
	}()
	// Whoever listens here is sent the environment.
	if syscall.Fstat(s.dir, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o077 != 0 {
		return nil, os.ErrPermission
	}
	const flags = syscall.O_RDWR | syscall.O_CREAT | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
	if s.lock, err = syscall.Openat(s.dir, name+lockSuffix, flags, 0o600); err != nil {
		return nil, err
	}
	return s, syscall.Flock(s.lock, syscall.LOCK_EX|syscall.LOCK_NB)
}

func (s *slot) release() { closeAll([]int{s.dir, s.lock}) }

// address goes through the open directory, since a socket's path is limited to about 100 bytes.
func (s *slot) address() syscall.Sockaddr {
	return &syscall.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(s.dir) + "/" + s.name}
}

func newSocket() (int, error) {
	return syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
}

// greet returns a connection to the slot's resident process, or nil if there is none that serves this identity.
func (s *slot) greet(id identity) *conn {
	fd, err := newSocket()
	if err != nil {
		return nil
	}
	c := &conn{fd: fd}
	if err = setTimeout(fd, greetingTimeout); err == nil {
		err = syscall.Connect(fd, s.address())
	}
	if err == nil {
		err = c.send(hello, id, s.lock)
	}
	if err == nil {
		_, err = c.receive() // it hangs up on a caller that it does not serve
	}
	if err != nil || setTimeout(fd, 0) != nil {
		syscall.Close(fd)
		return nil
	}
	return c
}

// noteRun writes an identity's digest in the lock file, and reports whether a recent run had written the same.
func (s *slot) noteRun(id identity) (isRepeat bool) {
	mark := appendNumber(nil, int(uint32(id.digest())))
	earlier := make([]byte, len(mark))
	var stat syscall.Stat_t
	// After a failure of any of these, runs go on by themselves.
	_ = syscall.Fstat(s.lock, &stat)
	_, _ = syscall.Pread(s.lock, earlier, 0)
	_, _ = syscall.Pwrite(s.lock, mark, 0)
	return string(earlier) == string(mark) && time.Since(time.Unix(stat.Mtim.Unix())) < idleLimit
}

// start starts a resident process, which inherits the caller's identity. It can be dialled at once.
func (s *slot) start() error {
	// By its own name and not through /proc, since a command's ancestors are told by their names.
	program, err := os.Executable()
	if err != nil {
		return err
	}
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(null)
	listener, err := newSocket()
	if err != nil {
		return err
	}
	defer syscall.Close(listener)
	_ = syscall.Unlinkat(s.dir, s.name) // if there is a socket, this ends the process that listens on it
	err = errors.Join(syscall.Fchmod(listener, 0o600), syscall.Bind(listener, s.address()), syscall.Listen(listener, 8))
	if err != nil {
		return err
	}
	_, err = syscall.ForkExec(program, []string{residentName, s.path}, &syscall.ProcAttr{
		Env:   slices.DeleteFunc(os.Environ(), mayVary), // /proc would show the others to later callers' commands
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(null), listenerFD: uintptr(listener)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	return err
}
