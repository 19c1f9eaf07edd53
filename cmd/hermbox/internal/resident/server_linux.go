package resident

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// checkInterval is how often an idle resident process looks whether it is still wanted.
const checkInterval = time.Second

// A server is the resident process.
type server struct {
	handle    Handler
	listener  int
	idleLimit time.Duration
	id        identity
	// dir is the callers' directory. It is left between runs, so that its disk can be unmounted.
	dir    string
	socket string
	null   int
}

// Serve returns false at once unless this is a resident process. Then it serves callers until it has been idle
// for two minutes, its socket has been removed, or the program has been replaced.
func Serve(handle Handler) bool {
	if len(os.Args) != 2 || os.Args[0] != residentName {
		return false
	}
	syscall.CloseOnExec(listenerFD)
	// After an error there is nobody to tell, and the caller runs its command by itself.
	if s, err := newServer(handle, listenerFD, os.Args[1]); err == nil {
		s.serve()
	}
	syscall.Close(listenerFD)
	return true
}

func newServer(handle Handler, listener int, socket string) (s *server, err error) {
	s = &server{handle: handle, listener: listener, idleLimit: idleLimit, socket: socket}
	if s.id, err = ownIdentity(); err != nil {
		return nil, err
	}
	if s.dir, err = syscall.Getwd(); err != nil {
		return nil, err
	}
	if s.null, err = syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	return s, errors.Join(hideProcess(), setTimeout(listener, checkInterval))
}

func (s *server) serve() {
	program, _ := os.Executable() // without it, the process ends when it is first idle
	version, socket := programVersion("/proc/self/exe"), fileID(s.socket)
	for lastRun := time.Now(); time.Since(lastRun) < s.idleLimit; {
		fd, _, err := syscall.Accept4(s.listener, syscall.SOCK_CLOEXEC)
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
			if socket == "" || fileID(s.socket) != socket || programVersion(program) != version {
				return
			}
			continue
		} else if err != nil {
			return
		}
		c := &conn{fd: fd}
		stay := true
		if args, admitted := s.admit(c); admitted {
			stay, lastRun = s.runFor(c, args), time.Now()
		}
		syscall.Close(fd)
		if err := s.detach(); err != nil || !stay {
			return
		}
	}
}

// admit takes a caller's arguments, environment, streams and directory, if it is one to serve.
func (s *server) admit(c *conn) (args []string, admitted bool) {
	if setTimeout(c.fd, greetingTimeout) != nil {
		return nil, false
	}
	greeting, err := c.receive()
	known := err == nil && s.isKnown(greeting)
	closeAll(greeting.files)
	// The caller may be stopped or slow from here on, and it would take a hang-up for a failed command.
	if !known || syscall.Chdir(s.dir) != nil || setTimeout(c.fd, 0) != nil || c.send(ready, nil) != nil {
		return nil, false
	}
	request, err := c.receive()
	defer closeAll(request.files)
	if err != nil || request.kind != run || len(request.files) != maxFiles || attach(request.files) != nil {
		return nil, false
	}
	count, texts := number(request.data), split(request.data[4:], 0)
	setEnviron(texts[count:])
	return texts[:count], true
}

// setEnviron never unsets a variable of the identity, since something may be reading it.
func setEnviron(environ []string) {
	wanted := make(map[string]bool, len(environ))
	for _, entry := range environ {
		wanted[entry] = true
	}
	for _, entry := range os.Environ() {
		if name, _ := cutVariable(entry); !wanted[entry] {
			os.Unsetenv(name)
		}
		delete(wanted, entry)
	}
	for entry := range wanted {
		os.Setenv(cutVariable(entry))
	}
}

func cutVariable(entry string) (name, value string) {
	for i := range len(entry) {
		if entry[i] == '=' {
			return entry[:i], entry[i+1:]
		}
	}
	return entry, ""
}

// isKnown reports whether a caller has this process's identity, and has opened the slot's lock file for writing.
// An identity is only the caller's word, and a sandbox that may not write to the profile may still be able to
// connect to a socket there.
func (s *server) isKnown(greeting message) bool {
	if greeting.kind != hello || string(greeting.data) != string(s.id) || len(greeting.files) != 1 {
		return false
	}
	var stat syscall.Stat_t
	lock := greeting.files[0]
	return syscall.Fstat(lock, &stat) == nil && numbers(stat.Dev, stat.Ino) == fileID(s.socket+lockSuffix) &&
		fcntl(lock, syscall.F_GETFL)&syscall.O_ACCMODE == syscall.O_RDWR
}

// attach makes three files the standard streams.
func attach(files []int) (err error) {
	for standard, fd := range files {
		err = errors.Join(err, syscall.Dup3(fd, standard, 0))
	}
	return err
}

func (s *server) detach() error {
	return errors.Join(attach([]int{s.null, s.null, s.null}), syscall.Chdir("/"))
}

// runFor runs one caller's command line.
func (s *server) runFor(c *conn, args []string) (stay bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stdin := &callersInput{conn: c, replies: make(chan message, 1)}
	var finished atomic.Bool
	go func() {
		for {
			switch m, err := c.receive(); {
			case err != nil && !finished.Load():
				syscall.Exit(1) // as a program that ran by itself would have died; its guards take over
			case err != nil:
				close(stdin.replies)
				return
			case m.kind == interrupt:
				cancel()
			default:
				stdin.replies <- m
			}
		}
	}()

	status, stay := s.handle(ctx, args, stdin)
	finished.Store(true)
	// Before the caller exits: whoever reads its output waits for every writer, and may then start the next run.
	if stay = s.detach() == nil && stay; !stay {
		_ = syscall.Shutdown(s.listener, syscall.SHUT_RDWR)
	}
	_ = c.send(exit, appendNumber(nil, status)) // it may have gone just now
	_ = syscall.Shutdown(c.fd, syscall.SHUT_RDWR)
	stdin.finish()
	return stay
}

// callersInput reads the caller's stdin a byte at a time, which is how a prompt reads.
type callersInput struct {
	conn    *conn
	replies chan message

	mu       sync.Mutex
	finished bool
}

func (in *callersInput) Read(p []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.finished {
		return 0, os.ErrClosed
	} else if len(p) == 0 {
		return 0, nil
	}
	if err := in.conn.send(wantInput, nil); err != nil {
		return 0, err
	}
	if m := <-in.replies; len(m.data) > 0 {
		return copy(p, m.data), nil
	}
	return 0, io.EOF
}

// finish returns when nothing uses the connection any more, so that its descriptor can be closed.
func (in *callersInput) finish() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finished = true
	for range in.replies { //nolint:revive // it is closed when the connection has been read to its end
	}
}
