package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// runHere gives the script and the report descriptors of their own, so output needs no
// markers and stdin is the command's alone.
func (r *Runner) runHere(ctx context.Context, execute Execute, call Call) (Outcome, error) {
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
	feedScript := p.input(strings.NewReader(script("", call)))
	p.output(func(from io.Reader) { got = readReport(from) })
	if p.err != nil {
		p.finish()
		return Outcome{}, p.err
	}

	tag := rand.Text()
	exitCode, killed, err := r.supervise(ctx, execute, tag, backend.Command{
		Argv:  []string{bash, "--norc", "-c", localLauncher, "bash"},
		Env:   append(withoutStartupFiles(call.Env), tagVariable+"="+tag),
		Files: p.shellEnds,
	}, func() { feedScript(); feedStdin() })
	p.finish()

	switch {
	case err != nil:
		return Outcome{}, err
	case killed != nil:
		return stopped(killed), nil
	}
	return conclude(call, got, exitCode, errors.Join(stdoutErr, stderrErr))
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
		return 0, killed, errSlowStart()
	}
	return 0, killed, nil
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func copyOutput(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, from, buffer[:])
	return err
}
