package runtime

import (
	"context"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/files"
	"github.com/hermbox/hermbox/runtime/internal/output"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Exec runs a command and waits for it, though not for what it leaves running in the
// background. When ctx is done, the command and all that can be traced to it is killed.
//
// The result is always filled in. The error is its Error: nil for a command that ran,
// even one that failed or was killed.
func (s *Session) Exec(ctx context.Context, command Command) (Result, error) {
	r := s.runtime
	return s.withReport(ctx, command, func(ctx context.Context, p *policy.Policy, report *report) error {
		target, session, err := s.admit(ctx, p, command, command.request(), report)
		if err != nil {
			return err
		}
		lease, err := r.sandboxes.UseForCommand(ctx, target, &report.notices)
		if err != nil {
			return err
		}
		defer lease.Release()
		files.SyncCache(ctx, lease)
		if err := r.consent.SetNetwork(lease, command.request()); err != nil {
			return err
		}

		state := session.Shell
		choice := sandbox.DirChoice{Cwd: command.Cwd, FromLaunchDir: command.FromLaunchDir}
		start := lease.Target().StartDir(choice, string(state.Dir), &report.notices)
		if command.Background {
			report.checkpoints.Kind = changes.Job
		}
		if err := report.checkpoints.Begin(lease.Target()); err != nil {
			return err
		}
		var ran ran
		if command.Background {
			ran, err = s.startJob(ctx, lease, command, start, state)
		} else {
			ran, err = runShell(ctx, lease, command, start, state)
		}
		cwd := lease.SaveSession(ctx, state, start, ran.change, err)

		report.result, report.startDir = ran.result, start.Dir
		report.result.Cwd, report.result.Recreated = cwd, lease.Recreated()
		if err == nil && !command.Background {
			report.result.EndedIn = start.EndedElsewhere(ran.change, cwd)
		}
		return start.Explain(err)
	})
}

// admit finds where a command is to run, and returns that with the session's state there once
// policy, or a person, has allowed it.
func (s *Session) admit(
	ctx context.Context, p *policy.Policy, command Command, request consent.Request, report *report,
) (sandbox.Target, store.Session, error) {
	for {
		target, err := s.locateCommand(p, command, report)
		if err != nil {
			if target.Spec.Dir != "" && report.choice.CheckNetwork(nil) != nil {
				// Or else jobs would keep the earlier rules for as long as commands are refused.
				_ = target.WithdrawNetwork(ctx) // the refusal says more
			}
			return target, store.Session{}, err
		}
		if target, err = s.runtime.sandboxes.FollowAddress(ctx, target); err != nil {
			return target, store.Session{}, err
		}
		report.choice.Policy = target.Policy // which logs under the sandbox that was found
		session, err := s.runtime.sandboxes.LoadSession(target, &report.notices)
		if err != nil {
			return target, session, err
		}
		report.result.Cwd = string(session.Shell.Dir)
		request.Caller.Coverage = report.checkpoints.Coverage(target)
		answered, err := s.runtime.consent.Approve(ctx, target, session, request, &report.notices)
		if err != nil {
			return target, session, err
		} else if answered == nil {
			report.call.Begin(target, command.Text)
			return target, session, nil
		}
		// A person may take minutes to answer, and policy may have changed meanwhile.
		request.Earlier = answered
		if p, err = s.runtime.policies.Current(); err != nil {
			return target, session, err
		}
	}
}

func (s *Session) locateCommand(p *policy.Policy, command Command, report *report) (sandbox.Target, error) {
	call := config.Call{Backend: command.Backend, Timeout: command.Timeout, Cwd: command.Cwd, Agent: s.agent}
	choice, target, err := s.runtime.locate(p, call, s.id, &report.notices)
	report.choice = choice
	if err != nil {
		return target, err
	}
	target = report.call.Claim(target)
	report.choice.Policy = target.Policy // which masks the sandbox's own tokens too
	if err := choice.CheckNetwork(&report.notices); err != nil {
		return target, err
	}
	return target, target.CheckNoSecret("the command", command.Text+"\x00"+command.Cwd)
}

// ran is what a shell adds to a result, and what it did to its session.
type ran struct {
	result Result
	change *shell.Change
}

// runShell runs a command in the foreground.
func runShell(
	ctx context.Context, lease *sandbox.Lease, command Command, start sandbox.Start, state shell.State,
) (ran, error) {
	outcome, stdout, stderr, err := output.Run(ctx, lease, shell.Call{
		Text: command.Text, Dir: start.Dir, State: state,
		Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr,
	}, start, command.Raw)
	return ran{Result{
		Status: statusOf(outcome), ExitCode: outcome.ExitCode,
		Stdout: stdout.Text, StdoutPath: stdout.Path, StdoutBytes: stdout.Bytes,
		Stderr: stderr.Text, StderrPath: stderr.Path, StderrBytes: stderr.Bytes,
		Truncated: stdout.Truncated || stderr.Truncated, Masked: stdout.Masked || stderr.Masked,
	}, outcome.Change}, err
}
