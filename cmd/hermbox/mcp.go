package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/mcpserver"
	"github.com/hermbox/hermbox/runtime"
)

func mcpCommand() *cli.Command {
	return &cli.Command{
		Name:  "mcp",
		Usage: "serve an agent over the Model Context Protocol, on stdin and stdout",
		Description: `The agent starts it, in the project's directory.

Example:
  hermbox mcp install claude`,
		Subcommands: []*cli.Command{mcpInstallCommand()},
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:        "session",
				Usage:       "use the session `ID` when a call names none",
				DefaultText: "mcp:DIRECTORY",
			},
		},
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			if c.Args().Present() {
				return needsCommand(c)
			}
			session := c.String("session")
			if session == "" {
				// Agents in two projects must not move each other's directory.
				dir, err := os.Getwd()
				if err != nil {
					return err
				}
				session = mcpserver.SessionPrefix + dir
			}
			return mcpserver.Serve(c.Context, rt, mcpserver.Options{
				Version: version(), Session: session, In: os.Stdin, Out: os.Stdout,
			})
		}),
	}
}
