package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "say whether a command would run, ask or be refused",
		ArgsUsage: "-- COMMAND",
		Description: `It runs nothing. The exit status is 0 whatever the decision.

Example:
  hermbox check -- 'sudo bash -c "rm -rf $dir"'`,
		Flags: []cli.Flag{
			backendFlag(), sessionFlag(), jsonFlag(),
			&cli.StringFlag{Name: "cwd", Usage: "judge it as if it started in `DIR`"},
			&cli.BoolFlag{Name: "stdin", Usage: "judge it as if it were given input", DisableDefaultText: true},
		},
		Action: withRuntime(check),
	}
}

func check(c *cli.Context, rt *runtime.Runtime) error {
	text, err := commandText(c)
	if err != nil {
		return err
	}
	command := runtime.Command{
		Text: text, Backend: c.String("backend"), Cwd: c.String("cwd"), FromLaunchDir: !c.IsSet("session"),
	}
	if c.Bool("stdin") {
		command.Stdin = os.Stdin // it is not read
	}
	verdict, err := rt.Session(c.String("session")).Check(command)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(verdict)
	}
	_, err = fmt.Printf("%s: %s\n", verdict.Decision, verdict.Reason)
	return err
}
