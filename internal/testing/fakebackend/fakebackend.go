// Package fakebackend provides remote backends for tests. Their sandbox is a scratch
// directory and an environment on this machine, and their processes are real.
package fakebackend

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Name is the name of every fake backend.
const Name = "fake"

// A Backend is a fake. Set its fields before its first use.
type Backend struct {
	// Home and Temp are the sandbox's HOME and TMPDIR. Processes start in Home.
	Home, Temp string
	// Path is the sandbox's PATH.
	Path string
	// Shell is the login shell of a duplex backend, and reads a simple one's scripts.
	Shell string
	// Login is text for Shell to run first.
	Login string
	// Delay comes before each process starts.
	Delay time.Duration

	// Executes counts the calls of Execute, and Running those under way.
	Executes, Running atomic.Int64
	// Creates and Cleanups count the calls of those methods.
	Creates, Cleanups atomic.Int64

	transport abi.Transport
	mu        sync.Mutex
	gone      bool
	wire      context.Context // done when the connections are cut
	cut       context.CancelFunc
}

// New returns a backend whose sandbox lies in dir.
func New(transport abi.Transport, dir string) *Backend {
	b := &Backend{
		Home: filepath.Join(dir, "sandbox-home"), Temp: filepath.Join(dir, "sandbox-tmp"),
		Path: "/usr/bin:/bin", Shell: "/bin/sh", Login: "echo Welcome; printf 'no mail' >&2", transport: transport,
	}
	b.wire, b.cut = context.WithCancel(context.Background())
	return b
}

// Cut breaks the connections that are open. Later ones work.
func (b *Backend) Cut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cut()
	b.wire, b.cut = context.WithCancel(context.Background())
}

// Vanish cuts the connections, and refuses new ones until the sandbox is created again.
func (b *Backend) Vanish() {
	b.mu.Lock()
	b.gone = true
	b.mu.Unlock()
	b.Cut()
}

// Manifest implements [backend.Backend].
func (b *Backend) Manifest() abi.Manifest {
	return abi.Manifest{
		Name: Name, Kind: "backend", ABI: abi.Version, Transport: b.transport,
		DisplayName: "Fake", Description: "A remote machine that is really this one", Flags: abi.Flags{IsRemote: true},
	}
}

// Create implements [backend.Backend].
func (b *Backend) Create(context.Context, backend.Sandbox) (abi.Created, error) {
	b.Creates.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gone = false
	if err := os.MkdirAll(b.Home, 0o700); err != nil {
		return abi.Created{}, err
	}
	return abi.Created{Home: b.Home}, os.MkdirAll(b.Temp, 0o700)
}

// Cleanup implements [backend.Backend].
func (b *Backend) Cleanup(context.Context, backend.Sandbox) error {
	b.Cleanups.Add(1)
	return nil
}

// Doctor implements [backend.Backend].
func (b *Backend) Doctor(context.Context, backend.Sandbox) ([]abi.Check, error) { return nil, nil }

// Execute implements [backend.Backend].
func (b *Backend) Execute(ctx context.Context, _ backend.Sandbox, command backend.Command) (int, error) {
	b.Executes.Add(1)
	b.Running.Add(1)
	defer b.Running.Add(-1)
	b.mu.Lock()
	gone, wire := b.gone, b.wire
	b.mu.Unlock()
	if gone {
		return 0, abi.Errorf(abi.SandboxGone, "there is no such sandbox")
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(wire, cancel)()
	select {
	case <-time.After(b.Delay):
	case <-ctx.Done():
	}
	execute := b.executeDuplex
	if b.transport == abi.Simple {
		execute = b.executeSimple
	}
	exitCode, err := execute(ctx, command)
	if wire.Err() != nil {
		return 0, abi.Errorf(abi.Unreachable, "the connection was reset")
	}
	return exitCode, err
}

// run runs Shell as sshd would: through pipes of its own, until the last process that
// holds them lets go. When ctx is done it closes them, and kills the shell's group.
func (b *Backend) run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	cmd := exec.CommandContext(ctx, b.Shell, args...)
	cmd.Env = []string{"PATH=" + b.Path, "HOME=" + b.Home, "TMPDIR=" + b.Temp, "LANG=C.UTF-8", "SANDBOX=fake"}
	cmd.Dir, cmd.SysProcAttr = b.Home, process.NewSession()
	input, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	errOutput := output
	if stderr == nil {
		cmd.Stderr = cmd.Stdout
	} else if errOutput, err = cmd.StderrPipe(); err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, func() {
		process.KillGroup(cmd.Process.Pid)
		input.Close()
		output.Close()
		errOutput.Close()
	})()

	go func() {
		defer input.Close()
		_, _ = io.Copy(input, stdin)
	}()
	var copying sync.WaitGroup
	if stderr != nil {
		copying.Go(func() { _, _ = io.Copy(stderr, errOutput) })
	}
	_, _ = io.Copy(stdout, output)
	copying.Wait()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return process.Status(cmd.ProcessState.Sys().(syscall.WaitStatus)), ctx.Err()
}
