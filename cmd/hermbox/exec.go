package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/tty"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime"
)

func execCommand(kept *keptRuntime) *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command",
		ArgsUsage: "-- COMMAND",
		Description: `One argument is shell text; several are a program and its arguments.

The exit status is the command's own, or 124 after a timeout, 130 after an
interrupt, 125 when hermbox failed and 126 when policy refused.

Examples:
  hermbox exec --backend jail -- 'make test 2>&1 | tail'
  hermbox exec --session build --json -- git status --short`,
		Flags: []cli.Flag{
			backendFlag(),
			sessionFlag(),
			&cli.StringFlag{Name: "cwd", Usage: "start this command in `DIR`"},
			&cli.Float64Flag{
				Name: "timeout", Usage: "kill the command after `SECONDS`", DefaultText: config.KeyTimeout,
			},
			&cli.BoolFlag{Name: "stdin", Usage: "give the command this process's input", DisableDefaultText: true},
			approveFlag("say yes if the command needs approval"),
			&cli.BoolFlag{
				Name:               "background",
				Usage:              "start it as a job, and print the job's id",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{
				Name:               "tty",
				Usage:              "give the job a terminal, for jobs screen, send and attach",
				DisableDefaultText: true,
			},
			jsonFlag(),
		},
		Action: func(c *cli.Context) error { return execute(c, kept) },
	}
}

func backendFlag() cli.Flag {
	return &cli.StringFlag{Name: "backend", Usage: "use the backend `NAME`", DefaultText: config.KeyBackend}
}

func sessionFlag() cli.Flag {
	return &cli.StringFlag{
		Name:        "session",
		Usage:       "keep the directory, variables and functions under `ID`",
		DefaultText: runtime.DefaultSession,
	}
}

func execute(c *cli.Context, kept *keptRuntime) error {
	stdout, stderr := tty.Output(os.Stdout), tty.Output(os.Stderr)
	command, err := commandFrom(c, stdout, stderr)
	if err != nil {
		return err
	}
	var result runtime.Result
	rt, err := kept.open(c)
	if err != nil {
		result = runtime.Failure(err)
		result.Backend, result.Session = command.Backend, cmp.Or(c.String("session"), runtime.DefaultSession)
	} else {
		result, _ = rt.Session(c.String("session")).Exec(c.Context, command) // the result holds the error
		stdout.Close()
		stderr.Close()
		kept.ranWell = result.Status == runtime.StatusOK
	}

	if c.Bool("json") {
		if err := printJSON(result); err != nil {
			showError(err)
			return exitError(runtime.Failure(err).ExitCode)
		}
		return exitError(result.ExitCode)
	}
	if result.Job != "" {
		fmt.Println(result.Job)
	}
	sayNotices(rt, result.Notices)
	if result.Error != nil {
		showError(result.Error)
	}
	return exitError(result.ExitCode)
}

// sayNotices leaves out the warnings that the runtime's logger has shown. With no notices, rt may be nil.
func sayNotices(rt *runtime.Runtime, notices []string) {
	if len(notices) == 0 {
		return
	}
	cfg, err := rt.Config()
	for _, notice := range notices {
		if err != nil || !slices.Contains(cfg.Warnings(), notice) {
			say("%s", notice)
		}
	}
}

func commandFrom(c *cli.Context, stdout, stderr io.Writer) (runtime.Command, error) {
	text, err := commandText(c)
	if err != nil {
		return runtime.Command{}, err
	}
	timeout, err := timeoutFlag(c)
	if err != nil {
		return runtime.Command{}, err
	}
	if c.Bool("background") && c.Bool("stdin") {
		return runtime.Command{}, usagef(c, "a job has no input, so --background cannot go with --stdin")
	}
	if c.Bool("tty") && !c.Bool("background") {
		return runtime.Command{}, usagef(c, "--tty needs --background; `hermbox run` runs a program on this terminal")
	}
	// An unset shell variable must not select the default, which may confine less.
	if c.IsSet("backend") && strings.TrimSpace(c.String("backend")) == "" {
		return runtime.Command{}, usagef(c, "--backend is empty")
	}
	command := runtime.Command{
		Text:          text,
		Backend:       c.String("backend"),
		Timeout:       timeout,
		Background:    c.Bool("background"),
		Terminal:      c.Bool("tty"),
		Cwd:           c.String("cwd"),
		FromLaunchDir: !c.IsSet("session"),
		Approved:      c.Bool("approve"),
	}
	if interactive() {
		command.Ask = askApproval
	}
	if c.Bool("stdin") {
		command.Stdin = os.Stdin
		if interactive() {
			command.Ask = askBeforeRunning
		}
	}
	if !c.Bool("json") {
		command.Stdout, command.Stderr = stdout, stderr
		process.Widen(os.Stdout, 512<<10) // so that masking one piece overlaps with the reading of the last
		if sameFile(os.Stdout, os.Stderr) {
			command.Stderr = stdout // as on a terminal, where their order matters
		}
		if interactive() {
			command = pausedWhileAsking(command)
		}
	}
	return command, nil
}

func timeoutFlag(c *cli.Context) (time.Duration, error) {
	const year = 365 * 24 * 60 * 60
	seconds := c.Float64("timeout")
	if valid := seconds >= 0.001 && seconds <= year; c.IsSet("timeout") && !valid {
		return 0, usagef(c, "--timeout must be from 0.001 to %d seconds", year)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// commandText returns one argument as it is, and several quoted as a command's words.
func commandText(c *cli.Context) (string, error) {
	switch c.NArg() {
	case 0:
		return "", usagef(c, "the command is missing")
	case 1:
		return c.Args().First(), nil
	}
	return shellword.Join(c.Args().Slice()), nil
}

func sameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
