// Package shell runs one command in a fresh bash, and carries a session's directory,
// variables and functions from one such shell to the next.
//
// The script and the report travel on descriptors of their own, so output needs no
// markers and stdin is the command's alone.
package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// tagVariable marks the processes of one command, even those that leave its session.
const tagVariable = "HERMBOX_CALL"

// A Call is one command.
type Call struct {
	Text    string
	Dir     string
	State   State
	Env     []string
	Timeout time.Duration

	// Stdin may be nil, for no input.
	Stdin  io.Reader
	Stdout io.Writer
	// Stderr may be nil, to share Stdout's pipe and so keep the order of the two.
	Stderr io.Writer
}

// An Outcome says how a command ended.
type Outcome struct {
	ExitCode              int
	TimedOut, Interrupted bool
	// Change is nil if the shell was killed or replaced before it could report.
	Change *Change
}

// A DirGoneError says that the command was not run, because its directory could not
// be entered.
type DirGoneError struct {
	Dir, Nearest string
}

func (e *DirGoneError) Error() string {
	return fmt.Sprintf("the directory %q does not exist or cannot be entered, so the command was not run", e.Dir)
}

// A Sandbox is where commands run.
type Sandbox struct {
	// Key differs between sandboxes, and between two lives of one.
	Key       string
	Transport abi.Transport
	// OnThisMachine is true for a backend whose processes can inherit descriptors.
	OnThisMachine bool
	Execute       Execute
}

// Execute is a backend's Execute, for one sandbox.
type Execute func(context.Context, backend.Command) (int, error)

// A Runner runs commands through backends on this machine. The zero value is ready,
// and is safe for concurrent use.
type Runner struct {
	guard guard
}

// Close ends the Runner's helper. No command may be running.
func (r *Runner) Close() {
	r.guard.mu.Lock()
	defer r.guard.mu.Unlock()
	r.guard.stop()
}

var errTimeout = errors.New("timeout")

// Run runs a command. At its timeout, or when ctx is done, every process that can be
// traced to it is ended; the output so far has been written all the same.
// An [abi.SandboxGone] error means that the command did not start, and read no input.
func (r *Runner) Run(ctx context.Context, sandbox Sandbox, call Call) (Outcome, error) {
	if !sandbox.OnThisMachine {
		return Outcome{}, abi.Errorf(abi.Unsupported, "this hermbox runs commands on this machine only")
	}
	bash, err := findTool("bash")
	if err != nil {
		return Outcome{}, err
	}
	var p pipes
	var got report
	var stdoutErr, stderrErr error
	feedStdin := p.input(call.Stdin)
	p.output(func(from io.Reader) { stdoutErr = copyOutput(call.Stdout, from) })
	if call.Stderr == nil {
		p.again()
	} else {
		p.output(func(from io.Reader) { stderrErr = copyOutput(call.Stderr, from) })
	}
	feedScript := p.input(strings.NewReader(script(call)))
	p.output(func(from io.Reader) { got = readReport(from) })
	if p.err != nil {
		p.finish()
		return Outcome{}, p.err
	}

	tag := rand.Text()
	ctx, cancel := context.WithTimeoutCause(ctx, call.Timeout, errTimeout)
	defer cancel()
	exitCode, killed, err := r.supervise(ctx, sandbox.Execute, tag, backend.Command{
		Argv:  []string{bash, "--norc", "-c", launcher, "bash"},
		Env:   append(withoutStartupFiles(call.Env), tagVariable+"="+tag),
		Files: p.shellEnds,
	}, func() { feedScript(); feedStdin() })
	p.finish()

	timedOut := errors.Is(killed, errTimeout)
	switch {
	case killed != nil && err == nil:
		return Outcome{TimedOut: timedOut, Interrupted: !timedOut}, nil
	case err != nil:
		return Outcome{}, err
	case got.gone != "":
		return Outcome{}, &DirGoneError{Dir: call.Dir, Nearest: got.gone}
	case !got.started:
		return Outcome{}, abi.Errorf(abi.Internal, "bash ended with status %d before it reached the command", exitCode).
			WithHint("look at its stderr, and run `hermbox doctor`")
	}
	outcome := Outcome{ExitCode: exitCode}
	if got.ended {
		outcome.Change = call.State.change(got)
	}
	if err := errors.Join(stdoutErr, stderrErr); err != nil {
		return outcome, fmt.Errorf("writing the command's output: %w", err)
	}
	return outcome, nil
}

// supervise runs the shell, and ends its processes when ctx is done; killed is then
// the cause. The shell is given its script, by begin, only once it is guarded.
func (r *Runner) supervise(ctx context.Context, execute Execute, tag string, command backend.Command, begin func()) (exitCode int, killed, err error) {
	// The backend's own context lasts through the orderly kill, and is the last resort.
	backendCtx, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)

	var mu sync.Mutex
	var pid int
	command.Started = func(started int) {
		mu.Lock()
		defer mu.Unlock()
		pid = started
		deadline, _ := ctx.Deadline()
		if err := r.guard.watch(pid, watch{tag, deadline}); err != nil {
			abandon(fmt.Errorf("starting the timeout's guard: %w", err))
		} else if ctx.Err() == nil {
			begin()
		}
	}
	ended := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() {
		defer abandon(nil)
		mu.Lock()
		defer mu.Unlock()
		if pid == 0 {
			ended <- nil
		} else {
			ended <- endCommand(tag, pid)
		}
	})

	exitCode, err = execute(backendCtx, command)
	defer func() { r.guard.forget(pid) }()
	if stop() {
		if err != nil && pid != 0 {
			// Nobody is left to hear from the command.
			err = errors.Join(cmp.Or(context.Cause(backendCtx), err), endCommand(tag, pid))
			if abi.AsError(err).Kind == abi.SandboxGone {
				err = abi.Errorf(abi.Unreachable, "%v", err) // so that it is not run again
			}
		}
		return exitCode, nil, err
	}
	killed = context.Cause(ctx)
	if err := <-ended; err != nil {
		return 0, killed, fmt.Errorf("the command was stopped, but some of its processes may be left: %w", err)
	}
	if pid == 0 && errors.Is(killed, errTimeout) {
		return 0, killed, abi.Errorf(abi.LimitExceeded, "the backend did not start the command within its timeout").
			WithHint("raise the timeout, or run `hermbox doctor`")
	}
	return 0, killed, nil
}

// withoutStartupFiles drops the variables that make bash run or trace something
// before the command.
func withoutStartupFiles(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"BASH_ENV", "SHELLOPTS", "BASHOPTS", tagVariable}, name)
	})
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func copyOutput(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, from, buffer[:])
	return err
}
