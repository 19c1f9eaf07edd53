package main

import (
	"context"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/tty"
	"github.com/hermbox/hermbox/runtime"
)

// programUsage marks a command whose flags end at its first argument.
const programUsage = "[--] PROGRAM [ARGS]"

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a program in the sandbox, on this terminal",
		ArgsUsage: programUsage,
		Description: `The program has no timeout, and all that follows its name is its own.

Without --, the name of an agent (claude, codex, gemini, opencode, or one from
the profile's agents.yaml) starts it in a jail of its own, with the way to its
model and a stand-in for its key.

The exit status is the program's, or 125 when hermbox failed and 126 when
policy refused.

Examples:
  hermbox run claude
  hermbox run -- python3
  git diff | hermbox run --backend docker -- wc -l`,
		Flags: programFlags(),
		Action: func(c *cli.Context) error {
			if c.Args().First() == "" {
				return usagef(c, "the program is missing")
			}
			return runProgram(c)
		},
	}
}

func shellCommand() *cli.Command {
	return &cli.Command{
		Name:  "shell",
		Usage: "open an interactive bash in the sandbox",
		Description: `It starts with the session's variables, functions and aliases, and does not
change them.

Examples:
  hermbox shell
  hermbox shell --session build`,
		Flags:  programFlags(),
		Before: takes(),
		Action: runProgram,
	}
}

func programFlags() []cli.Flag {
	return []cli.Flag{
		backendFlag(),
		&cli.StringFlag{
			Name: "session", Usage: "start from the state of the session `ID`", DefaultText: runtime.DefaultSession,
		},
		&cli.StringFlag{Name: "cwd", Usage: "start in `DIR`"},
		agentFlag(),
		approveFlag("say yes if the program needs approval"),
	}
}

func runProgram(c *cli.Context) error {
	// An unset shell variable must not select the default, which may confine less.
	if c.IsSet("backend") && strings.TrimSpace(c.String("backend")) == "" {
		return usagef(c, "--backend is empty")
	}
	program := runtime.Program{
		Args: c.Args().Slice(), Backend: c.String("backend"), Cwd: c.String("cwd"),
		FromLaunchDir: !c.IsSet("session"), Approved: c.Bool("approve"),
	}
	if interactive() {
		program.Ask = askApproval
	}
	rt, err := open(c)
	if err != nil {
		showError(err)
		return exitError(runtime.Failure(err).ExitCode)
	}
	defer rt.Close()

	session, err := programSession(c, rt, &program)
	if err != nil {
		showError(err)
		return exitError(runtime.Failure(err).ExitCode)
	}
	result, hungUp := runOnConsole(c.Context, session, program)
	sayNotices(rt, result.Notices)
	if result.Error != nil {
		showError(result.Error)
	}
	if hungUp {
		return exitError(129)
	}
	return exitError(result.ExitCode)
}

// runOnConsole gives a program this process's streams, terminal and signals. Until it starts, an
// interrupt is for hermbox.
func runOnConsole(
	interrupted context.Context, session *runtime.Session, program runtime.Program,
) (_ runtime.Result, hungUp bool) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupted))
	defer cancel()
	ignoreInterrupts := context.AfterFunc(interrupted, cancel)

	own := tty.NewProcess(cancel)
	defer own.Close()
	program.Console = own.Console()
	started := program.Console.Started
	program.Console.Started = func() {
		ignoreInterrupts()
		started()
	}
	if sameFile(os.Stdout, os.Stderr) && program.Console.Stdout != nil {
		program.Console.Stderr = os.Stdout
	}
	result, _ := session.Run(ctx, program) // the result holds the error
	return result, own.HungUp()
}
