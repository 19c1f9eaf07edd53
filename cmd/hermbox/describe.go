package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func describeCommand() *cli.Command {
	return &cli.Command{
		Name:        "describe",
		Usage:       "print what a model should know about where its commands run",
		Description: "Example:\n  hermbox describe --backend jail >> AGENTS.md",
		Flags:       []cli.Flag{backendFlag(), jsonFlag()},
		Before:      takes(),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			description, err := rt.Describe(c.String("backend"))
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(description)
			}
			_, err = fmt.Print(description.Text)
			return err
		}),
	}
}
