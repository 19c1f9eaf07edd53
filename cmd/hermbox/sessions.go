package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func sessionsCommand() *cli.Command {
	return &cli.Command{
		Name:   "sessions",
		Usage:  "list or close sessions",
		Action: needsCommand,
		Subcommands: []*cli.Command{{
			Name:        "list",
			Usage:       "list sessions, the most recently used first",
			Description: "Example:\n  hermbox sessions list --json",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes(),
			Action:      withRuntime(listSessions),
		}, {
			Name:      "close",
			Usage:     "forget a session",
			ArgsUsage: "ID",
			Description: `A sandbox that the session was the last to use is stopped, with all that runs in it.

Example:
  hermbox sessions close build`,
			Before: takes("ID"),
			Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
				return rt.Session(c.Args().First()).Close(c.Context)
			}),
		}},
	}
}

func listSessions(c *cli.Context, rt *runtime.Runtime) error {
	sessions, err := rt.Sessions()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(sessions)
	}
	rows := [][]string{{"SESSION", "BACKEND", "SANDBOX", "LAST USED", "DIRECTORY"}}
	for _, s := range sessions {
		rows = append(rows, []string{s.ID, s.Backend, s.Sandbox, s.LastUsed.Local().Format(time.DateTime), s.Cwd})
	}
	return printTable(rows)
}
