package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/files"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A Program runs on its caller's console. The fields that a [Command] has too mean the same, except that
// Ask is never called for a host: that question can only wait, and the result's notices name those refused.
type Program struct {
	// Args reach the program untouched. With none, it is an interactive bash.
	Args    []string
	Console console.Console

	Backend, Cwd            string
	FromLaunchDir, Approved bool
	Ask                     Asker
}

// Run runs a program with the session's state, which it does not change, and with no timeout unless the
// administrator sets one. When ctx is done the program is hung up, and killed if it stays. The result and
// the error are as for [Session.Exec], with no output.
func (s *Session) Run(ctx context.Context, program Program) (Result, error) {
	r := s.runtime
	command := Command{
		Text: shell.CommandLine(program.Args), Backend: program.Backend, Cwd: program.Cwd, Stdin: program.Console.Stdin,
		FromLaunchDir: program.FromLaunchDir, Approved: program.Approved, Ask: program.Ask,
	}
	return s.withReport(ctx, command, func(ctx context.Context, p *policy.Policy, report *report) error {
		request := command.request()
		request.Program = true
		target, session, err := s.admit(ctx, p, command, request, report)
		if err != nil {
			return err
		}
		lease, err := r.sandboxes.UseForCommand(ctx, target, &report.notices)
		if err != nil {
			return err
		}
		defer lease.Release()
		files.SyncCache(ctx, lease)
		request.Caller.Ask = nil // the program has the terminal
		if err := r.consent.SetNetwork(lease, request); err != nil {
			return err
		}

		choice := sandbox.DirChoice{Cwd: command.Cwd, FromLaunchDir: command.FromLaunchDir}
		start := lease.Target().StartDir(choice, string(session.Shell.Dir), &report.notices)
		report.checkpoints.Kind = changes.Run
		if err := report.checkpoints.Begin(lease.Target()); err != nil {
			return err
		}
		outcome, masked, err := lease.RunProgram(ctx, shell.Program{
			Args: program.Args, Dir: start.Dir, State: session.Shell, Console: program.Console,
		})
		report.startDir = start.Dir
		report.result = Result{Status: statusOf(outcome), ExitCode: outcome.ExitCode, Masked: masked}
		report.result.Cwd = lease.SaveSession(ctx, session.Shell, start, nil, err)
		report.result.Recreated = lease.Recreated()
		return start.Explain(err)
	})
}

func statusOf(outcome shell.Outcome) Status {
	switch {
	case outcome.TimedOut:
		return StatusTimeout
	case outcome.Interrupted:
		return StatusInterrupted
	}
	return StatusOK
}
