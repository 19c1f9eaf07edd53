package shell

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// controlTimeout is how long a sandbox has for what should take a moment, such as ending a
// command's processes.
const controlTimeout = 20 * time.Second

// An exchange is one call on one link.
type exchange struct {
	link *link
	call Call
	// committed is true once the shell has been told to proceed, or will be unasked.
	committed bool

	stdout, stderr *follower
	unwritable     chan error
}

func newExchange(l *link, call Call) *exchange {
	e := &exchange{link: l, call: call, unwritable: make(chan error, 2)}
	failed := func(err error) { e.unwritable <- err }
	e.stdout = follow(l.stdout, call.Stdout, failed)
	e.stderr = follow(l.stderr, cmp.Or(call.Stderr, io.Discard), failed)
	return e
}

// awaitReady reports whether the shell is ready. If not, the link has been hung up.
func (e *exchange) awaitReady(ctx context.Context) bool {
	if e.committed {
		// The command may be running, and cannot be stopped until its pid is known.
		var cancel context.CancelFunc
		ctx, cancel = withGrace(ctx)
		defer cancel()
	}
	select {
	case <-e.stderr.ready:
	case <-e.stderr.done:
		await(ctx, e.stdout.done)
	case <-ctx.Done():
	}
	if closed(e.stderr.ready) && (e.committed || ctx.Err() == nil && !closed(e.stderr.done)) {
		return true
	}
	e.closeInput()
	return false
}

// startFailure explains a shell that never got ready.
func (e *exchange) startFailure(ctx context.Context) (Outcome, error) {
	l := e.link
	noise := strings.TrimSpace(string(slices.Concat(e.stdout.noise, e.stderr.noise)))
	switch {
	case closed(l.done) && l.err != nil:
		return Outcome{}, l.err
	case ctx.Err() != nil && e.committed:
		return Outcome{}, errLost("it did not answer")
	case ctx.Err() != nil:
		return notStarted(ctx)
	case closed(e.stderr.exited):
		return Outcome{}, errNoShell(e.stderr.exitCode, noise)
	case closed(l.done):
		return Outcome{}, errNoShell(l.exitCode, noise)
	}
	return Outcome{}, abi.Errorf(abi.Unreachable, "the sandbox did not start a shell: %v", e.stderr.err).
		WithHint("run `hermbox doctor`")
}

func notStarted(ctx context.Context) (Outcome, error) {
	if errors.Is(context.Cause(ctx), errTimeout) {
		return Outcome{}, errSlowStart()
	}
	return Outcome{Interrupted: true}, nil
}

func errNoShell(exitCode int, output string) error {
	output = output[max(0, len(output)-300):]
	if exitCode == 126 || exitCode == 127 {
		return abi.Errorf(abi.Unsupported, "the sandbox lacks bash or a basic tool: it printed %q", output).
			WithHint("install bash, coreutils and grep there, or choose an image that has them")
	}
	return abi.Errorf(abi.Unreachable, "the sandbox ended with status %d instead of starting a shell: it printed %q",
		exitCode, output).
		WithHint("run `hermbox doctor`")
}

// errLost is never [abi.SandboxGone], which would have the command run again.
func errLost(why any) error {
	return abi.Errorf(abi.Unreachable, "contact with the sandbox was lost during the command: %v", why).
		WithHint("it may have run in part, and may go on until its timeout; check before running it again")
}

// finish lets a ready shell proceed, and sees it to its end. If that must be forced, it
// calls kill. Unless the link is reusable afterwards, it has been hung up.
func (e *exchange) finish(ctx context.Context, kill func(tag string, pid int) error) (Outcome, error) {
	l := e.link
	if !e.committed {
		l.send(proceed)
	}
	if e.call.Stdin != nil {
		go func() {
			defer l.input.Close()
			_ = sendFrames(l.input, e.call.Stdin) // the call ends if its input or its link fails
		}()
	}

	var killErr error
	killed := e.awaitEnd(ctx)
	if killed != nil {
		killErr = kill(l.tag, e.stderr.pid)
	}
	if killErr == nil {
		e.drain(ctx)
	}
	held := !e.stdout.ended() || !e.stderr.ended()
	cut := held && !closed(e.stdout.held) && !closed(e.stderr.held) && closed(l.done) && l.err != nil
	if !e.reusable() {
		e.closeInput()
	}

	writeErr := errors.Join(e.stdout.writeErr, e.stderr.writeErr)
	switch {
	case killErr != nil:
		return Outcome{}, errLost(fmt.Errorf("it could not be stopped: %w", killErr))
	case killed != nil && writeErr != nil:
		return Outcome{}, outputError(writeErr)
	case killed != nil:
		return stopped(killed, held), nil
	case closed(e.stdout.exited) && closed(e.stderr.exited) && !cut:
		return outcomeOf(e.call, readReport(bytes.NewReader(e.stderr.report)), e.stderr.exitCode, held, writeErr)
	case errors.Is(e.stdout.err, errBadRecord) || errors.Is(e.stderr.err, errBadRecord):
		return Outcome{}, errLost(errBadRecord)
	case closed(l.done) && l.err != nil:
		return Outcome{}, errLost(l.err)
	}
	return Outcome{}, errLost("its runner ended")
}

// awaitEnd waits for the shell and its filters. It returns why they must be killed, if they must.
func (e *exchange) awaitEnd(ctx context.Context) error {
	for _, f := range []*follower{e.stderr, e.stdout} {
		select {
		case <-f.held:
		case <-f.done:
			if f.err != nil {
				return context.Cause(ctx)
			}
		case err := <-e.unwritable:
			return err
		case <-ctx.Done():
		}
	}
	// An end that is heard of only after the timeout may be the watchdog's work.
	return context.Cause(ctx)
}

// drain waits for all that the shell and its filters wrote, and a little for what its children write.
func (e *exchange) drain(ctx context.Context) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	for _, f := range []*follower{e.stderr, e.stdout} {
		for _, event := range []chan struct{}{f.exited, f.held} {
			select {
			case <-event:
			case <-ctx.Done():
			case <-f.done:
				if errors.Is(f.err, errBadRecord) {
					return
				}
			}
		}
	}
	ctx, stop := context.WithTimeout(ctx, lateOutputTimeout)
	defer stop()
	await(ctx, e.stdout.done)
	await(ctx, e.stderr.done)
}

func await(ctx context.Context, event <-chan struct{}) {
	select {
	case <-event:
	case <-ctx.Done():
	}
}

// reusable is true if the command has left nothing on the link, and nothing that could.
func (e *exchange) reusable() bool {
	whole := func(f *follower) bool { return f.ended() && closed(f.exited) }
	return e.call.Stdin == nil && whole(e.stdout) && whole(e.stderr)
}

func (e *exchange) closeInput() {
	e.link.closeInput()
	<-e.stdout.done
	<-e.stderr.done
}

// withGrace returns a context that ends some time after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(controlTimeout, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}
