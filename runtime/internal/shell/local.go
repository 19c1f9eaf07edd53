package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/runtime/backend"
)

func (r *Runner) runHere(ctx context.Context, sandbox Sandbox, call Call) (Outcome, error) {
	kind := kindOf(sandbox, call)
	defer func() {
		r.spare.prepare(kind, func() (*localShell, error) { return startShell(sandbox.Execute, call) })
	}()
	if sandbox.Begin == nil {
		return r.runShell(ctx, kind, sandbox, call)
	}
	kind.confinement = sandbox.Confinement()
	end, err := sandbox.Begin(ctx)
	if err != nil {
		switch cause := context.Cause(ctx); {
		case errors.Is(cause, errTimeout):
			return Outcome{}, errSlowStart()
		case cause != nil:
			return stopped(cause, false), nil
		}
		return Outcome{}, err
	}
	// The command ends before the next shell starts, so that one is known to be idle.
	outcome, err := r.runShell(ctx, kind, sandbox, call)
	outcome.Notices = end()
	return outcome, err
}

func (r *Runner) runShell(ctx context.Context, kind shellKind, sandbox Sandbox, call Call) (Outcome, error) {
	if s := r.spare.take(kind); s != nil {
		// It may have been killed while it waited, and then the command has not begun.
		outcome, err := s.run(ctx, &r.watchdog, call)
		if s.report.started || s.report.gone != "" || ctx.Err() != nil {
			return outcome, err
		}
	}
	s, err := startShell(sandbox.Execute, call)
	if err != nil {
		return Outcome{}, err
	}
	return s.run(ctx, &r.watchdog, call)
}

// A localShell is a bash on this machine that waits for its one script. The script and the
// report have descriptors of their own, so output needs no markers and stdin is the command's alone.
type localShell struct {
	tag            string
	pipes          pipes
	streams        []*outputPipe // stdout, and stderr if it is apart
	stdin, script  *os.File      // stdin is nil for a command with no input
	stdout, stderr func(consume func(io.Reader))
	listen         func(consume func(io.Reader))
	reported       chan struct{} // closed when report has been read
	report         report

	// abandon ends the backend's context, which lasts through an orderly kill and is the last resort.
	abandon context.CancelCauseFunc
	// pid gives one value: 0 if the backend returned without starting a process.
	pid chan int
	// exitCode and err are the backend's, once ended is closed.
	ended    chan struct{}
	exitCode int
	err      error
}

// startShell looks at the call's environment, and at which streams it has.
func startShell(execute Execute, call Call) (*localShell, error) {
	bash, err := findTool("bash")
	if err != nil {
		return nil, err
	}
	s := &localShell{tag: rand.Text(), pid: make(chan int, 2), ended: make(chan struct{})}
	p := &s.pipes
	if call.Stdin == nil {
		p.empty()
	} else {
		s.stdin = p.input()
	}
	if s.stdout = p.output(); call.Stderr == nil {
		p.repeatLast()
	} else {
		s.stderr = p.output()
	}
	s.streams = slices.Clone(p.outputs)
	s.script, s.listen = p.input(), p.output()
	if p.err != nil {
		p.finish()
		return nil, p.err
	}

	command := backend.Command{
		Argv:    []string{bash, "--norc", "-c", earlyLauncher, "bash"},
		Env:     append(withoutStartupFiles(call.Env), tagVariable+"="+s.tag, setupVariable+"="+compact(setupScript)),
		Files:   slices.Concat(p.shellEnds, call.Files),
		Started: func(pid int) { s.pid <- pid },
	}
	ctx, abandon := context.WithCancelCause(context.Background())
	s.abandon = abandon
	go func() {
		if s.exitCode, s.err = execute(ctx, command); s.err != nil {
			s.err = cmp.Or(context.Cause(ctx), s.err)
		}
		s.pid <- 0
		close(s.ended)
	}()
	return s, nil
}

// stopUnused ends a shell that has been given no script.
func (s *localShell) stopUnused() {
	s.abandon(nil)
	<-s.ended
	s.pipes.finish()
}

func (s *localShell) run(ctx context.Context, g *watchdog, call Call) (Outcome, error) {
	var stdoutErr, stderrErr error
	s.stdout(func(from io.Reader) { stdoutErr = copyBulk(call.Stdout, from) })
	if s.stderr != nil {
		s.stderr(func(from io.Reader) { stderrErr = copyBulk(call.Stderr, from) })
	}
	killed, err := s.supervise(ctx, g, call)
	s.stopUnused()
	held := slices.ContainsFunc(s.streams, func(o *outputPipe) bool { return o.held })
	switch {
	case err != nil:
		return Outcome{}, err
	case killed != nil:
		return stopped(killed, held), nil
	}
	return outcomeOf(call, s.report, s.exitCode, held, errors.Join(stdoutErr, stderrErr))
}

// supervise waits for the shell and its filters, and ends its processes when ctx is done; killed
// is then the cause. The shell is given its script only once it is guarded.
func (s *localShell) supervise(ctx context.Context, g *watchdog, call Call) (killed, err error) {
	var pid int
	select {
	case pid = <-s.pid:
	case <-ctx.Done():
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errTimeout):
		return cause, errSlowStart()
	case cause != nil:
		return cause, nil
	case pid == 0:
		return nil, s.err
	}

	deadline, _ := ctx.Deadline()
	defer g.forget(pid)
	inodes, guarded := s.inodes(), watch{tag: s.tag, deadline: deadline}
	if call.hasSubstitution() {
		guarded.inodes = inodes
	}
	if err := g.watch(pid, guarded); err != nil {
		return nil, fmt.Errorf("starting the timeout's guard: %w", err)
	}
	if s.stdin != nil {
		release, err := copyLocalInput(s.stdin, call.Stdin, s.tag, pid)
		if err != nil {
			return nil, fmt.Errorf("starting the input's guard: %w", err)
		}
		defer release()
	}
	go func() {
		defer s.script.Close()
		_, _ = s.script.WriteString(scriptAfter("", call)) // a shell that has died reports no start
		// So that its output ends as it exits, and is not left until the backend has returned.
		closeAll(s.pipes.shellEnds[1:])
	}()
	s.listenLate()
	if !s.awaitEnd(ctx, pid, inodes, call) {
		if err := endCommand(s.tag, pid); err != nil {
			err = fmt.Errorf("the command was stopped, but some of its processes may be left: %w", err)
			return context.Cause(ctx), err
		}
		return context.Cause(ctx), nil
	}
	if s.err == nil {
		return nil, nil
	}
	// Nobody is left to hear from the command.
	err = errors.Join(s.err, endCommand(s.tag, pid))
	if abi.AsError(err).Kind == abi.SandboxGone {
		err = abi.Errorf(abi.Unreachable, "%v", err) // not wrapped, so that it is not run again
	}
	return nil, err
}

// inodes names the shell's stdin and then its output pipes, for filters.bash.
func (s *localShell) inodes() string {
	text := fmt.Sprint(process.Inode(s.pipes.shellEnds[0]))
	for _, stream := range s.streams {
		text += fmt.Sprint(" ", process.Inode(stream.file()))
	}
	return text
}

// reportDelay is how long a shell's report is left in its pipe. bash writes it a line at a time, and a short
// command would pay for waking a reader with each. One that does not fit holds its shell up for this long.
const reportDelay = 5 * time.Millisecond

// listenLate starts to read the report when the shell or its output has ended, or else soon.
func (s *localShell) listenLate() {
	select {
	case <-s.ended:
	case <-s.streams[0].done:
	case <-time.After(reportDelay):
	}
	s.reported = make(chan struct{})
	s.listen(func(from io.Reader) {
		defer close(s.reported)
		s.report = readReport(from)
	})
}

// awaitEnd reports whether the shell and its filters ended before ctx did.
func (s *localShell) awaitEnd(ctx context.Context, pid int, inodes string, call Call) bool {
	select {
	case <-s.ended:
	case <-ctx.Done():
		return false
	}
	s.pipes.closeShellEnds()
	if s.err != nil || !slices.ContainsFunc(s.streams, (*outputPipe).keepsWriter) {
		return true
	}
	// A shell that was killed leaves its report unfinished, and its children hold that pipe too.
	_ = s.pipes.outputs[len(s.streams)].file().SetReadDeadline(time.Now()) // fails only if it has been read
	<-s.reported
	awaitFilters(ctx, pid, inodes, s.report.jobs, call.hasSubstitution())
	return ctx.Err() == nil
}
