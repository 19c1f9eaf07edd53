package main

import (
	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "say whether commands may use a path, and what would allow it",
		ArgsUsage: "PATH",
		Description: `It runs no command. The exit status is 0 whatever the answer.

Examples:
  hermbox why ~/.ssh/id_ed25519
  hermbox why --json .git/hooks/pre-commit`,
		Flags:  []cli.Flag{backendFlag(), sessionFlag(), jsonFlag()},
		Before: takes("PATH"),
		Action: withRuntime(why),
	}
}

func why(c *cli.Context, rt *runtime.Runtime) error {
	if c.Args().First() == "" {
		return usagef(c, "the path is empty")
	}
	e, err := rt.Session(c.String("session")).WhyPath(c.String("backend"), c.Args().First())
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(e)
	}
	return printTable([][]string{
		{"Path", e.Path},
		{"Read", allowedOrDenied(e.Allowed) + ": " + e.Reason},
		{"Write", allowedOrDenied(e.Writable) + ": " + e.WriteReason},
	})
}

func allowedOrDenied(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "denied"
}
