package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/tty"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

func boolFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func waitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "until", Usage: "wait until the screen has `TEXT`; the status is 124 if it never does"},
		&cli.Float64Flag{Name: "timeout", Usage: "wait `SECONDS` at most", DefaultText: "30 with --until, or else 3"},
		jsonFlag(),
	}
}

func screenCommand() *cli.Command {
	return &cli.Command{
		Name: "screen", Usage: "print what a job's terminal shows", ArgsUsage: "JOB",
		Description: "Example:\n  hermbox jobs screen --until '>>>' \"$(hermbox exec --background --tty -- python3)\"",
		Flags:       append(waitFlags(), boolFlag("settle", "wait until the job has printed nothing for a moment")),
		Before:      takes("JOB"),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			timeout, err := timeoutFlag(c)
			if err != nil {
				return err
			}
			wait := console.Wait{Settle: c.Bool("settle"), Until: c.String("until"), Timeout: timeout}
			job, err := rt.JobScreen(c.Context, c.Args().First(), wait)
			if err != nil {
				return err
			}
			return printScreen(c, job)
		}),
	}
}

func sendCommand() *cli.Command {
	return &cli.Command{
		Name: "send", Usage: "type on a job's terminal", ArgsUsage: "JOB [TEXT]",
		Description: `TEXT may name keys: <Enter> <Tab> <Esc> <Backspace> <Delete> <Up> <Down> <Left> <Right> <Home>
<End> <PageUp> <PageDown> <F1> to <F12>, <Ctrl-C>, <Alt-x> and the like. <lt> types a "<".
The status is 126 if policy refused, and then nothing was typed.

Examples:
  hermbox jobs send --enter --screen job-4xk2m7qa5d 'print(6 * 7)'
  hermbox jobs send job-4xk2m7qa5d '<Esc>:wq<Enter>'
  hermbox jobs send job-4xk2m7qa5d Ctrl-C`,
		Flags: append([]cli.Flag{
			boolFlag("enter", "press Enter after the text"),
			boolFlag("literal", "type the names of keys as they stand"),
			boolFlag("screen", "print the screen once it has settled"),
			approveFlag("say yes if a line needs approval"),
		}, waitFlags()...),
		Before: func(c *cli.Context) error {
			if c.NArg() == 1 && c.Bool("enter") {
				return nil
			}
			return takes("JOB", "TEXT")(c)
		},
		Action: withRuntime(sendToJob),
	}
}

func sendToJob(c *cli.Context, rt *runtime.Runtime) error {
	timeout, err := timeoutFlag(c)
	if err != nil {
		return err
	}
	show := c.Bool("screen") || c.Bool("json") || c.IsSet("until")
	typing := runtime.Typing{
		Keys:     console.Keys{Text: c.Args().Get(1), Literal: c.Bool("literal"), Enter: c.Bool("enter")},
		Wait:     console.Wait{Settle: show, Until: c.String("until"), Timeout: timeout},
		Approved: c.Bool("approve"),
	}
	if interactive() {
		typing.Ask = askApproval
	}
	job, err := rt.SendToJob(c.Context, c.Args().First(), typing)
	if err != nil && abi.AsError(err).Kind == abi.Denied {
		showError(err)
		return exitError(126)
	}
	if err != nil || !show {
		return err
	}
	return printScreen(c, job)
}

func printScreen(c *cli.Context, job runtime.JobScreen) (err error) {
	if c.Bool("json") {
		err = printJSON(job)
	} else {
		_, err = fmt.Println(job.Screen.Text)
		if job.Screen.Masked {
			say("%s", runtime.MaskedNotice)
		}
	}
	if err == nil && job.Screen.TimedOut && c.IsSet("until") {
		say("the screen did not come to have that text")
		return exitError(124)
	}
	return err
}

// detachKey is Ctrl-], as in telnet and virsh.
const detachKey = ']' & 0x1f

func attachCommand() *cli.Command {
	return &cli.Command{
		Name: "attach", Usage: "use a job's terminal yourself, until Ctrl-]", ArgsUsage: "JOB",
		Description: `Ctrl-] leaves the job running. If the job ends first, the status is the job's.
What you type is not checked or logged.

Example:
  hermbox jobs attach job-4xk2m7qa5d`,
		Before: takes("JOB"),
		Action: withRuntime(attachToJob),
	}
}

func attachToJob(c *cli.Context, rt *runtime.Runtime) error {
	id := c.Args().First()
	// Keys from a pipe would be a way round approval.
	var own *tty.TTY
	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		own = tty.Open()
	}
	if own == nil {
		return abi.Errorf(abi.Invalid, "attach is for a person, so its input and output must be a terminal").
			WithHint("a script can use `hermbox jobs send` and `hermbox jobs screen`")
	}
	say("attaching to %s; Ctrl-] detaches", id)
	own.Take()
	terminal := own.Terminal()
	terminal.Keys = &untilDetach{keys: terminal.Keys}
	job, err := rt.AttachToJob(c.Context, id, terminal)
	own.Close()
	switch {
	case c.Err() != nil:
		return exitError(130)
	case err != nil:
		return err
	case job.State == "running":
		say("detached; %s is still running", id)
		return nil
	}
	// The terminal has its own screen back, so the job's last words would otherwise be gone.
	if last, err := rt.JobScreen(c.Context, id, console.Wait{}); err == nil {
		fmt.Println(last.Screen.Text)
	}
	if job.ExitCode == nil {
		say("the job was lost with its sandbox")
		return exitError(125)
	}
	return exitError(*job.ExitCode)
}

// untilDetach ends a person's keys at detachKey.
type untilDetach struct {
	keys     io.Reader
	detached bool
}

func (u *untilDetach) Read(p []byte) (int, error) {
	if u.detached {
		return 0, io.EOF
	}
	n, err := u.keys.Read(p)
	if i := bytes.IndexByte(p[:n], detachKey); i >= 0 {
		n, u.detached = i, true
	}
	return n, err
}

func keepScreenCommand() *cli.Command {
	return &cli.Command{
		Name: "keep-screen", Hidden: true, Before: takes("JOB"),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			return rt.KeepScreen(c.Context, c.Args().First())
		}),
	}
}

// screenKeeper returns the command that keeps a job's screen under the same configuration.
func screenKeeper(options runtime.Options) []string {
	program, err := os.Executable()
	if err != nil {
		return nil
	}
	command := []string{program}
	if options.Profile != "" {
		command = append(command, "--profile", options.Profile)
	}
	for _, setting := range options.Overlay {
		command = append(command, "--overlay", setting)
	}
	return append(command, "jobs", "keep-screen")
}
