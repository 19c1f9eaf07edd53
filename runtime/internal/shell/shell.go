// Package shell runs one command in a fresh bash, and carries a session's directory,
// variables, functions and options from one such shell to the next.
//
// On this machine the host starts that bash itself. Anywhere else runner.bash does, at
// the far end of a link: a duplex backend's streams, or a spool that makes such streams
// out of a simple backend's requests.
//
// The scripts are written for bash 3.2, and do without /dev/fd. They need sh, cat, grep, ls, a sleep that takes
// fractions, and /proc or ps. Input needs dd; jobs and the spool need mkdir, mv, rm, tail and wc too; a [Program]
// needs mkfifo.
//
// # Starting
//
// A shell says that it is ready, and waits to be told to start. A failure before that is safe to retry; after it,
// the command is never run again. A process that stays up starts the next shell ahead of its call, and uses it only
// if the sandbox, its confinement and the environment are unchanged. A command that has stdin, or leaves a child
// holding its output, uses up its runner.
//
// On a simple backend, a request is under 64 KiB and its reply under 1.1 MiB. A command without stdin that ends
// within a second takes one request, and a longer one is polled. If hermbox dies, the spool goes a minute after the
// timeout.
//
// # Input
//
// A command sees the end of its stdin only after all of the input has been passed on. If the input is cut, the
// command is killed first, so `cat >new && mv new doc` never puts a fragment in place. On a simple backend or a
// silent network, only the timeout does that.
//
// # Output after the shell's end
//
// A call ends when nothing holds its output. If something still does, /proc tells a process substitution from a
// background process:
//
//   - A substitution whose input has ended is awaited up to the timeout.
//   - It gets five seconds at most if it may be a server: the command's text has no >(, a background process can
//     still write to it, or it has a socket, an event loop or a watch on files.
//   - Anything else is not awaited. What it prints later is discarded, with a notice.
//
// # Not covered
//
//   - A substitution is not awaited without /proc, under sudo, setsid or timeout, or in a script that ignores INT.
//   - In a command that has >(, a program that was fed through a pipe and left running is taken for the
//     substitution. Unless it has a socket, it is killed at the timeout.
//   - On Kubernetes, a background child of a command that had stdin can block once it has printed much.
//   - A process that cannot be killed, or that reads stdin after the shell has ended, sees an end of file where the
//     input was cut.
//   - State is not saved after exec, or if a command sets its own EXIT trap and then dies of set -u, or of set -e
//     in a function. Of parallel commands, the last to change the directory, functions or aliases wins.
//   - A command can forge its exit status and its state, so state is bounded, and is evaluated only in the sandbox
//     that it came from.
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
	Text string
	// Dir may be empty, for the directory in which the sandbox starts a process.
	Dir   string
	State State
	// Env is the whole environment on this machine, and is added to the sandbox's own
	// anywhere else.
	Env     []string
	Timeout time.Duration

	// Stdin may be nil, for no input. If it fails, the command is killed and never sees its end.
	Stdin  io.Reader
	Stdout io.Writer
	// Stderr may be nil, to share Stdout's pipe and so keep the order of the two.
	Stderr io.Writer
	// Files become the descriptors from 5 up, on this machine. The caller closes them.
	Files []*os.File
}

// An Outcome says how a command ended.
type Outcome struct {
	ExitCode              int
	TimedOut, Interrupted bool
	// OutputHeld is true if a background process still held the output when the call ended.
	OutputHeld bool
	// Change is nil if the shell was killed or replaced before it could report.
	Change *Change
	// Notices are those of [Sandbox.Begin]. They come with an error too.
	Notices []string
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
	// Key differs between sandboxes, and between two lives of one or two ways to it.
	Key       string
	Transport abi.Transport
	// OnThisMachine is true for a backend whose processes can inherit descriptors.
	OnThisMachine bool
	// Confinement differs whenever a process would be confined differently. It goes with Begin.
	Confinement func() string
	Execute     Execute
	Upload      Upload // may be nil
	// Begin is [backend.Supervised]'s, for a sandbox on this machine. It may be nil.
	Begin func(context.Context) (end func() []string, _ error)
}

// Execute is a backend's Execute, for one sandbox.
type Execute func(context.Context, backend.Command) (int, error)

// A Runner runs commands through backends. The zero value is ready, and is safe for
// concurrent use.
type Runner struct {
	watchdog watchdog
	spare    spare

	mu    sync.Mutex
	pools map[string]*pool // by [Sandbox.Key]
}

// Close ends the Runner's helpers, here and in sandboxes. No command may be running.
// What commands left in the background lives on.
func (r *Runner) Close() {
	r.Drop("")
	r.watchdog.mu.Lock()
	defer r.watchdog.mu.Unlock()
	r.watchdog.stop()
}

var errTimeout = errors.New("timeout")

// Run runs a command. At its timeout, or when ctx is done, every process that can be
// traced to it is ended; the output so far has been written all the same.
// An [abi.SandboxGone] error means that the command did not start, and read no input.
func (r *Runner) Run(ctx context.Context, sandbox Sandbox, call Call) (Outcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, call.Timeout, errTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if call.Stdin != nil {
		call.Stdin = checkedInput{call.Stdin, ctx, fail, isOpenPipe(call.Stdin)}
	}
	run := r.runHere
	if !sandbox.OnThisMachine {
		run = r.pool(sandbox.Key).run
	}
	outcome, err := run(ctx, sandbox, call)
	if broken, ok := errors.AsType[inputError](context.Cause(ctx)); ok && outcome.Interrupted && err == nil {
		return Outcome{Notices: outcome.Notices}, broken
	}
	return outcome, err
}

// stopped is the outcome of a command whose context ended with the given cause.
func stopped(cause error, held bool) Outcome {
	timedOut := errors.Is(cause, errTimeout)
	return Outcome{TimedOut: timedOut, Interrupted: !timedOut, OutputHeld: held}
}

func errSlowStart() error {
	return abi.Errorf(abi.LimitExceeded, "%w", backend.ErrSlowStart).
		WithHint("raise the timeout, or run `hermbox doctor`")
}

// outcomeOf gives the outcome of a shell that ended by itself.
func outcomeOf(call Call, got report, exitCode int, held bool, writeErr error) (Outcome, error) {
	switch {
	case got.gone != "":
		return Outcome{}, &DirGoneError{Dir: call.Dir, Nearest: got.gone}
	case !got.started:
		return Outcome{}, abi.Errorf(abi.Internal, "bash ended with status %d before it reached the command", exitCode).
			WithHint("look at its stderr, and run `hermbox doctor`")
	}
	outcome := Outcome{ExitCode: exitCode, OutputHeld: held}
	if got.ended {
		outcome.Change = call.State.change(got)
	}
	return outcome, outputError(writeErr)
}

func outputError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing the command's output: %w", err)
}

// withoutStartupFiles drops the variables that make bash run or trace something
// before the command.
func withoutStartupFiles(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"BASH_ENV", "SHELLOPTS", "BASHOPTS", tagVariable}, name)
	})
}
