package confine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Jails runs commands in the jails of sandboxes. The zero value is ready, and is
// safe for concurrent use.
type Jails struct {
	pretend kernel // an older version than the running one, for tests

	mu sync.Mutex
	// held keeps each sandbox's keeper from exiting between commands.
	held map[string]*client
}

// Run runs a command with the sandbox's access and no more, and waits for it.
func (j *Jails) Run(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	c, err := j.connect(ctx, sandbox)
	if err != nil {
		return 0, err
	}
	defer c.Close()

	var files []int
	for _, file := range command.Files {
		files = append(files, int(file.Fd()))
	}
	request := slices.Concat([]string{sayRun, strconv.Itoa(len(command.Argv))}, command.Argv, command.Env)
	if err := send(c.UnixConn, files, request...); err != nil {
		return 0, err
	}
	pid, err := c.expect(sayStarted, patience)
	if err != nil {
		return 0, err
	}
	command.Started(pid)

	defer context.AfterFunc(ctx, func() { c.Close() })()
	status, err := c.expect(sayExited, 0)
	if err != nil {
		process.KillGroup(pid)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return 0, abi.Errorf(abi.Unreachable, "the jail was stopped while the command ran").
			WithHint("the next command starts it again")
	}
	return status, nil
}

// Stop ends every process in the sandbox's jail.
func (j *Jails) Stop(sandbox backend.Sandbox) (err error) {
	entries, _ := os.ReadDir(sandbox.Dir) // no directory, no jail
	for _, entry := range entries {
		if entry.Type() != os.ModeSocket {
			continue
		}
		socket := filepath.Join(sandbox.Dir, entry.Name())
		if c, dialErr := dial(socket); dialErr == nil {
			err = errors.Join(err, c.stop())
		}
		os.Remove(socket)
	}
	return err
}

// Close lets keepers exit, once their jails are empty.
func (j *Jails) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, c := range j.held {
		c.Close()
	}
	j.held = nil
}

// connect finds the keeper for the sandbox's access, or starts one.
func (j *Jails) connect(ctx context.Context, sandbox backend.Sandbox) (*client, error) {
	k := runningKernel()
	if j.pretend != 0 {
		k = min(k, j.pretend)
	}
	if err := k.check(); err != nil {
		return nil, err
	}
	socket := filepath.Join(sandbox.Dir, socketName(k, sandbox.Access))
	if c, err := dial(socket); err == nil {
		return c, nil
	}

	// The lock is held until the launching thread is gone, and only then is the socket
	// given the name that others dial.
	unlock, err := statefile.Lock(ctx, filepath.Join(sandbox.Dir, "keeper.lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if c, err := dial(socket); err == nil {
		return c, nil
	}
	holder, err := k.open(sandbox.Access, socket)
	if err != nil {
		return nil, err
	}
	j.hold(sandbox.ID, holder)
	return dial(socket)
}

func (j *Jails) hold(sandbox string, holder *client) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if old := j.held[sandbox]; old != nil {
		old.Close()
	}
	if j.held == nil {
		j.held = map[string]*client{}
	}
	j.held[sandbox] = holder
}

// Fingerprint differs whenever a process would be confined differently, so that a change
// of policy applies to the very next command. Rules bind to inodes: a directory that was
// made again is another directory, and so is a file of the system that was replaced.
func Fingerprint(access backend.Access) string {
	text := fmt.Appendf(nil, "%#v", access)
	for _, path := range slices.Concat(access.Read, access.Write, replacedFiles(access.Network)) {
		var stat unix.Stat_t
		_ = unix.Stat(path, &stat) // the launch reports a missing path
		text = fmt.Append(text, " ", stat.Dev, stat.Ino)
	}
	return string(text)
}

func socketName(k kernel, access backend.Access) string {
	const revision = 1 // of this package's rules and messages
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", revision, k, Fingerprint(access)))
	return fmt.Sprintf("keeper-%x", sum[:12])
}

// open starts a keeper at socket, and returns its first connection.
func (k kernel) open(access backend.Access, socket string) (*client, error) {
	pending := socket + ".new"
	os.Remove(pending)
	var listener *net.UnixListener
	err := viaShortPath(pending, func(address *net.UnixAddr) (err error) {
		listener, err = net.ListenUnix(network, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	file, err := listener.File()
	listener.Close()
	if err != nil {
		return nil, err
	}
	// Connecting first means that the keeper cannot be left waiting for a dead parent.
	c, err := connectTo(pending)
	if err == nil {
		err = k.launchKeeper(access, file)
	}
	file.Close()
	if err == nil {
		err = c.awaitReady()
	}
	if err == nil {
		err = os.Rename(pending, socket)
	}
	if err != nil && c != nil {
		c.Close()
	}
	return c, err
}
