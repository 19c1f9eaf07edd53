package main

import (
	"fmt"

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
		Flags:  []cli.Flag{backendFlag(), sessionFlag(), jsonFlag()},
		Action: withRuntime(check),
	}
}

func check(c *cli.Context, rt *runtime.Runtime) error {
	text, err := commandText(c)
	if err != nil {
		return err
	}
	verdict, err := rt.Session(c.String("session")).Check(runtime.Command{Text: text, Backend: c.String("backend")})
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(verdict)
	}
	_, err = fmt.Printf("%s: %s\n", verdict.Decision, verdict.Reason)
	return err
}
