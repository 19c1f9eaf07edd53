package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// RunProgram is [Lease.RunCommand] for a program on its caller's console. It has a timeout only if
// the administrator has pinned one. masked is true if a secret in its output was replaced.
func (l *Lease) RunProgram(ctx context.Context, program shell.Program) (_ shell.Outcome, masked bool, _ error) {
	t := l.target
	if t.Backend.Manifest().Transport == abi.Simple {
		return shell.Outcome{}, false, abi.Errorf(abi.Unsupported, "%s has no live streams for a program", t.Name).
			WithHint("use `hermbox exec`, or one of local, jail, docker and ssh")
	}
	if settings := t.Policy.Settings; settings.TimeoutPinned {
		program.Timeout = settings.Timeout
	}
	network, err := l.JoinNetwork(ctx)
	if err != nil {
		return shell.Outcome{}, false, err
	}
	defer network.Leave()
	env := append(t.terminalVariables(program.Console), l.CommandEnvironment(program.State)...)
	program.Env = network.AddTo(l.envWithLogin(ctx, env))
	program.Label, program.ToolEnv = "hermbox "+t.Name, t.JobEnvironment()
	program.OnTerminal = l.executeOnTerminal
	output := maskConsole(t.Policy.Secrets, program.Console)
	program.Console = output.console

	// Its end may be days away, and is not logged if this process is killed.
	t.Policy.Log(logfile.Entry{
		Kind: logfile.Command, Backend: t.Name, Session: t.Session, Command: shell.CommandLine(program.Args),
		Cwd: program.Dir, Status: "started",
	})
	program.Args = t.Policy.Agent.Argv(program.Args)
	began := time.Now()
	outcome, err := shell.RunProgram(ctx, l.target.forShell(nil), program)
	if IsGone(err) {
		if err = l.recreate(ctx); err == nil {
			outcome, err = shell.RunProgram(ctx, l.target.forShell(nil), program)
		}
	}
	messages, masked := output.finish(err != nil || outcome.Interrupted || outcome.TimedOut)
	l.Notices.Add(outcome.Notices...)
	switch {
	case outcome.TimedOut:
		l.Notices.Addf("the program was hung up after %v, which the administrator has set as terminal.timeout",
			program.Timeout)
	case !outcome.Interrupted && err == nil:
		l.addWitnessed(ctx, began, outcome.ExitCode)
	}
	if outcome.ExitCode != 0 {
		t.ExplainDenials(messages, []string{program.Dir}, l.Notices)
	}
	return outcome, masked, err
}

// terminalVariables tell a sandbox elsewhere what kind of terminal the caller has. This machine's know.
func (t Target) terminalVariables(c console.Console) (env []string) {
	if c.Terminal == nil || t.Location.OnThisMachine() {
		return nil
	}
	for _, name := range []string{"TERM", "COLORTERM"} {
		if value := t.Policy.Getenv(name); value != "" && !t.Policy.HoldsSecret(name, value) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (l *Lease) executeOnTerminal(
	ctx context.Context, command backend.Command, terminal console.Terminal,
) (status int, err error) {
	err = errors.ErrUnsupported
	if interactive, ok := l.target.Backend.Backend.(backend.Interactive); ok {
		status, err = interactive.ExecuteOnTerminal(ctx, l.target.Spec, command, terminal)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return 0, abi.Errorf(abi.Unsupported, "%s cannot give a program a terminal", l.target.Name).
			WithHint("redirect all three streams, or use `hermbox exec`, or one of local, jail, docker and ssh")
	}
	return status, err
}
