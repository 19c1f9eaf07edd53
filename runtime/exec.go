package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Exec runs a command and waits for it, though not for what it leaves running in the
// background. When ctx is done, the command and all that can be traced to it is killed.
//
// The result is always filled in. The error is its Error: nil for a command that ran,
// even one that failed or was killed.
func (s *Session) Exec(ctx context.Context, command Command) (Result, error) {
	return s.exec(ctx, command, false)
}

func (s *Session) exec(ctx context.Context, command Command, trial bool) (Result, error) {
	began := time.Now()
	e := execution{Session: s, command: command, trial: trial, result: Result{Session: s.id, Backend: command.Backend, Notices: []string{}}}
	err := e.run(ctx)

	result := e.result
	result.DurationMS = time.Since(began).Milliseconds()
	if err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		result.Status, err = StatusInterrupted, nil
	}
	if err != nil {
		result.Status, result.Error = StatusError, abi.AsError(err)
		if errors.As(err, new(refusal)) {
			result.Status = StatusRefused
		}
	}
	if result.Status != StatusOK {
		result.ExitCode = result.Status.exitCode()
	}
	if t := e.target; t != nil {
		result.Backend, result.Cwd = t.name, t.secrets.Redact(result.Cwd)
		result.EndedIn, result.Recreated = t.secrets.Redact(result.EndedIn), t.recreated
		result.Session = t.secrets.Redact(result.Session)
		for _, notice := range t.notices {
			if notice = t.printable(notice); !slices.Contains(result.Notices, notice) {
				result.Notices = append(result.Notices, notice)
			}
		}
		if err != nil {
			result.Error = t.report(err)
		}
		e.logResult(result)
	}
	if err != nil {
		return result, result.Error
	}
	return result, nil
}

// An execution is one call of Exec.
type execution struct {
	*Session
	command Command
	trial   bool // the command is a diagnostic's
	target  *target
	dir     string // where the command started
	result  Result
}

func (e *execution) run(ctx context.Context) error {
	r := e.runtime
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	if err := e.command.check(); err != nil {
		return err
	}
	session, err := e.admit(ctx)
	if err != nil {
		return err
	}
	e.target.hasResult = true
	if e.trial {
		return e.runTrial(ctx)
	}
	release, err := r.useSandbox(ctx, e.target)
	if err != nil {
		return err
	}
	defer release()
	e.target.takeUntold()
	r.syncCache(ctx, e.target)
	e.target.needsCache = true
	start := e.startDir(string(session.Shell.Dir))
	e.dir = start.dir
	var outcome shell.Outcome
	if e.command.Background {
		err = e.startJob(ctx, start.dir, e.stateWithLogin(ctx, session.Shell))
	} else {
		outcome, err = e.runShell(ctx, start.dir, session.Shell)
	}
	// What the command did must be kept, even if the caller has lost interest.
	return e.saveState(context.WithoutCancel(ctx), session.Shell, start, outcome, err)
}

// admit chooses the target, and returns the session's state once the command may run there.
func (e *execution) admit(ctx context.Context) (store.Session, error) {
	var granted *consent
	for {
		p, err := e.runtime.current()
		if err != nil {
			return store.Session{}, err
		}
		session, err := e.aim(ctx, p)
		if err != nil {
			return session, err
		}
		answered, err := e.approve(ctx, session, granted)
		if err != nil || answered == nil {
			return session, err
		}
		// A person may take minutes to answer, and policy may have changed meanwhile.
		granted = answered
	}
}

// aim sets the target under a policy, and loads the session's state there.
func (e *execution) aim(ctx context.Context, p *policy) (_ store.Session, err error) {
	earlier := e.target
	e.target, err = p.choose(config.Call{Backend: e.command.Backend, Timeout: e.command.Timeout, Cwd: e.command.Cwd})
	if earlier != nil {
		e.target.notices = append(earlier.notices, e.target.notices...)
	}
	if err != nil {
		return store.Session{}, err
	}
	if err := e.runtime.locate(e.target, e.id); err != nil {
		return store.Session{}, err
	}
	if err := e.target.checkNoSecret("the command", e.command.Text+"\x00"+e.command.Cwd); err != nil {
		return store.Session{}, err
	}
	if !e.trial {
		if err := e.runtime.followAddress(ctx, e.target); err != nil {
			return store.Session{}, err
		}
	}
	return e.loadState()
}

func (c Command) check() error {
	switch {
	case len(c.Text) > MaxCommandSize:
		return abi.Errorf(abi.LimitExceeded, "the command is longer than %d MiB", MaxCommandSize>>20).WithHint("send data on stdin")
	case strings.Contains(c.Text+c.Cwd, "\x00"):
		return abi.Errorf(abi.Invalid, "the command or its directory holds a zero byte, which bash cannot read").WithHint("send binary data on stdin")
	case c.Background && c.Stdin != nil:
		return abi.Errorf(abi.Invalid, "a job cannot be given input").WithHint("write it to a file first")
	case c.Timeout < 0:
		return abi.Errorf(abi.Invalid, "the timeout is negative").WithHint("leave it out to use terminal.timeout")
	}
	return nil
}

// runShell runs the command, and fills in the result's status and output.
func (e *execution) runShell(ctx context.Context, dir string, state shell.State) (shell.Outcome, error) {
	r, t, result := e.runtime, e.target, &e.result
	stdout := r.newStream(t, "stdout", e.command.Stdout, e.command.Raw)
	stderr := r.newStream(t, "stderr", e.command.Stderr, e.command.Raw)
	call := shell.Call{
		Text: e.command.Text, Dir: dir, State: state, Env: e.environment(state), Timeout: t.config.Duration("terminal.timeout"),
		Stdin: e.command.Stdin, Stdout: stdout, Stderr: stderr,
	}
	call.Env = e.envWithLogin(ctx, call.Env)
	if sameWriter(e.command.Stdout, e.command.Stderr) {
		call.Stderr = nil
	}
	began := time.Now()
	outcome, err := r.runInSandbox(ctx, t, call)
	if witness, ok := t.backend.Backend.(backend.Witness); ok && err == nil && !outcome.TimedOut && !outcome.Interrupted {
		t.notices = append(t.notices, witness.Witnessed(ctx, t.sandbox, began, outcome.ExitCode)...)
	}

	out, outErr := stdout.finish(t)
	errs, errsErr := stderr.finish(t)
	result.Stdout, result.StdoutPath, result.StdoutBytes = out.Text, out.Path, stdout.count
	result.Stderr, result.StderrPath, result.StderrBytes = errs.Text, errs.Path, stderr.count
	result.Truncated = out.Truncated || errs.Truncated
	if result.Masked = stdout.masked() || stderr.masked(); result.Masked {
		t.notices = append(t.notices, MaskedNotice)
	}
	result.Status, result.ExitCode = StatusOK, outcome.ExitCode
	switch {
	case outcome.TimedOut:
		result.Status = StatusTimeout
		t.notices = append(t.notices, fmt.Sprintf("the command was killed at its timeout of %v", call.Timeout))
	case outcome.Interrupted:
		result.Status = StatusInterrupted
	case err == nil && outcome.Change == nil:
		t.notices = append(t.notices, "the shell was killed or replaced, so the session keeps its earlier directory, variables and functions")
	}
	if outcome.OutputHeld {
		t.notices = append(t.notices, "something in the background still holds the output, and what it prints from now on is discarded; redirect it to a file, or start it as a job")
	}
	return outcome, cmp.Or(err, outErr, errsErr)
}

func (e *execution) environment(state shell.State) []string {
	env, refused := e.target.environment()
	if state.Dir == "" { // once for a session; doctor goes on saying so
		e.target.notices = append(e.target.notices, refused...)
	}
	return env
}
