package confine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/backend"
)

// supervisorTimeout bounds the wait for a supervisor's answer. Its monitors may have to look
// through a large workspace first.
const supervisorTimeout = 2 * time.Minute

// Jails runs commands in the jails of sandboxes. The zero value is ready, and is
// safe for concurrent use.
type Jails struct {
	pretend kernel // an older version than the running one, for tests
	idle    idleLink
}

// Close leaves the jails running.
func (j *Jails) Close() { j.idle.close() }

// Run runs a command with the sandbox's access and no more, and waits for it.
func (j *Jails) Run(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	shell, err := j.start(ctx, sandbox, runRequest(sandbox, command))
	if err != nil {
		return 0, err
	}
	defer shell.close()
	command.Started(shell.pid)
	return shell.wait(ctx)
}

func runRequest(sandbox backend.Sandbox, command backend.Command) message {
	request := message{verb: sayRun, fields: accessFields(sandbox.Access)}
	request.fields["arg"], request.fields["env"] = command.Argv, command.Env
	request.fields.set("umask", ownUmask())
	for _, file := range command.Files {
		request.files = append(request.files, int(file.Fd()))
	}
	return request
}

// A startedShell is a command's first process, as a client knows it.
type startedShell struct {
	pid              int
	supervisor, exit link
}

func (j *Jails) start(ctx context.Context, sandbox backend.Sandbox, request message) (startedShell, error) {
	exit, keepersEnd, err := newLink()
	if err != nil {
		return startedShell{}, err
	}
	defer unix.Close(keepersEnd)
	request.files = append([]int{keepersEnd}, request.files...)
	supervisor, started, err := j.request(ctx, sandbox, request)
	if err != nil {
		exit.Close()
		return startedShell{}, err
	}
	return startedShell{started.fields.number("pid"), supervisor, exit}, nil
}

func (s startedShell) close() {
	s.supervisor.Close()
	s.exit.Close()
}

func (s startedShell) wait(ctx context.Context) (int, error) {
	defer context.AfterFunc(ctx, func() { s.exit.Close() })()
	exited, err := s.exit.expect(sayExited, 0)
	switch {
	case err == nil:
		return exited.fields.number("status"), nil
	case ctx.Err() != nil:
		_ = unix.Kill(-s.pid, unix.SIGKILL) // it may have ended
		return 0, ctx.Err()
	}
	return 0, abi.Errorf(abi.Unreachable, "the jail was stopped while the command ran").
		WithHint("the next command starts it again")
}

// Begin tells the jail's monitors that a command starts. Calling end tells them that it is over,
// and returns their notices.
func (j *Jails) Begin(ctx context.Context, sandbox backend.Sandbox) (end func() []string, _ error) {
	request := message{verb: sayBegin, fields: accessFields(sandbox.Access)}
	socket := j.socketOf(sandbox)
	listening := stampOf(socket)
	supervisor, reused := j.idle.take(socket, listening)
	var err error
	if reused {
		_, err = askOrClose(ctx, supervisor, request)
	}
	if !reused || errors.Is(err, errNoAnswer) && !errors.Is(err, os.ErrDeadlineExceeded) {
		supervisor, _, err = j.request(ctx, sandbox, request)
	}
	if err != nil {
		return nil, err
	}
	return func() []string {
		reply, err := supervisor.ask(message{verb: sayEnd}, supervisorTimeout)
		if err != nil {
			supervisor.Close()
			return nil // Run reports a jail that has stopped
		}
		j.idle.put(supervisor, socket, listening)
		return reply.fields["notice"]
	}, nil
}

// request makes the first request of a new connection to the sandbox's supervisor.
func (j *Jails) request(ctx context.Context, sandbox backend.Sandbox, request message) (link, message, error) {
	supervisor, err := j.connect(ctx, sandbox)
	if err != nil {
		return link{}, message{}, err
	}
	reply, err := askOrClose(ctx, supervisor, request)
	return supervisor, reply, err
}

func askOrClose(ctx context.Context, supervisor link, request message) (message, error) {
	stop := context.AfterFunc(ctx, func() { supervisor.Close() })
	reply, err := supervisor.ask(request, supervisorTimeout)
	stop()
	if err != nil {
		supervisor.Close()
		if ctx.Err() != nil {
			err = ctx.Err()
		}
	}
	return reply, err
}

// Stop ends every process in the sandbox's jail.
func (j *Jails) Stop(sandbox backend.Sandbox) error {
	j.idle.close()
	var errs []error
	entries, _ := os.ReadDir(sandbox.Dir) // no directory, no jail
	for _, entry := range entries {
		if entry.Type() == os.ModeSocket {
			socket := filepath.Join(sandbox.Dir, entry.Name())
			errs = append(errs, stop(socket))
			os.Remove(socket)
		}
	}
	return errors.Join(errs...)
}

func stop(socket string) error {
	supervisor, err := dial(socket)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("stopping the jail: %w", err)
	}
	if err != nil {
		return nil //nolint:nilerr // it has stopped already
	}
	defer supervisor.Close()
	if _, err := supervisor.ask(message{verb: sayStop}, supervisorTimeout); !errors.Is(err, io.EOF) {
		return fmt.Errorf("stopping the jail: %w", err)
	}
	return nil
}

// pidNamespace tells this process from one in a container that shares the profile.
var pidNamespace = sync.OnceValue(func() string {
	name, _ := os.Readlink("/proc/self/ns/pid") // without /proc no jail starts
	return name
})

func (j *Jails) socketOf(sandbox backend.Sandbox) string {
	// A process cannot go back to the host's network, so there is a jail for each choice.
	const revision = 3 // of this package's rules and messages
	sum := sha256.Sum256(fmt.Appendln(nil, revision, j.pretend, sandbox.Access.Network, sandbox.Dir, pidNamespace()))
	return filepath.Join(sandbox.Dir, fmt.Sprintf("jail-%x", sum[:8]))
}

// connect finds the sandbox's supervisor, or starts one.
func (j *Jails) connect(ctx context.Context, sandbox backend.Sandbox) (link, error) {
	socket := j.socketOf(sandbox)
	if supervisor, err := dial(socket); err == nil {
		return supervisor, nil
	}

	unlock, err := statefile.Lock(ctx, filepath.Join(sandbox.Dir, "keeper.lock"))
	if err != nil {
		return link{}, err
	}
	defer unlock()
	if supervisor, err := dial(socket); err == nil {
		return supervisor, nil
	}
	if err := j.launchSupervisor(socket, sandbox.Access.Network); err != nil {
		return link{}, fmt.Errorf("starting the jail: %w", err)
	}
	return dial(socket)
}

// launchSupervisor starts a supervisor that listens at socket.
func (j *Jails) launchSupervisor(socket string, network bool) error {
	os.Remove(socket)
	listener, err := unixsocket.Listen(socketType, socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()

	supervisor := self(supervisorName, socket, strconv.FormatBool(network), strconv.Itoa(int(j.pretend)))
	supervisor.ExtraFiles = []*os.File{file}
	if err := supervisor.Start(); err != nil {
		return err
	}
	go supervisor.Wait() //nolint:errcheck // it is only reaped; clients notice its death
	return nil
}

// self returns a new run of this program, even if its file has been deleted or replaced.
func self(args ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: args, Env: []string{}, Dir: "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

func dial(socket string) (link, error) {
	conn, err := unixsocket.Dial(socketType, socket)
	if err != nil {
		return link{}, err
	}
	supervisor := link{UnixConn: conn}
	if _, err := supervisor.expect(sayReady, supervisorTimeout); err != nil {
		supervisor.Close()
		return link{}, err
	}
	return supervisor, nil
}

// Fingerprint differs whenever a process would be confined differently, so that a change
// of policy applies to the very next command.
func Fingerprint(access backend.Access) string { return fingerprint(access, LandlockOnly) }

// fingerprint includes inodes, since rules bind to them: a directory that was made again is
// another directory. Without mounts, so is a file of the system that was replaced.
func fingerprint(access backend.Access, kind Kind) string {
	text := []byte(accessKey(access))
	for _, path := range slices.Concat(access.Read, access.Write) {
		stamp := stampOf(path)
		text = fmt.Append(text, " ", stamp.dev, stamp.ino)
	}
	resolver, _ := os.Readlink("/etc/resolv.conf") // it need not be a link
	text = append(text, resolver...)
	if kind == LandlockOnly {
		text = fmt.Append(text, stampOf("/etc"), stampOf("/etc/resolv.conf"), stampOf("/etc/hosts"))
	}
	return string(text)
}

func accessKey(access backend.Access) string {
	access.Linger = 0 // it confines nothing
	return fmt.Sprintf("%#v", access)
}

// A stamp changes when a file or a directory's list of entries does. A missing file has the zero stamp.
type stamp struct {
	dev, ino uint64
	changed  int64
}

func stampOf(path string) stamp {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return stamp{}
	}
	return stamp{uint64(stat.Dev), stat.Ino, stat.Ctim.Nano()} //nolint:unconvert // Dev is narrower on some processors
}
