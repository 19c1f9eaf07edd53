package main

import (
	"errors"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func sessionsCommand() *cli.Command {
	return &cli.Command{
		Name:   "sessions",
		Usage:  "list or close sessions, and remove sandboxes",
		Action: needsCommand,
		Subcommands: []*cli.Command{{
			Name:  "list",
			Usage: "list sessions with their sandboxes, the most recently used first",
			Description: `A sandbox with no session has a row of its own, with an empty id.

Example:
  hermbox sessions list --json`,
			Flags:  []cli.Flag{jsonFlag()},
			Before: takes(),
			Action: withRuntime(listSessions),
		}, {
			Name:      "close",
			Usage:     "forget a session",
			ArgsUsage: "ID",
			Description: `It closes the one that a command started here would use. A sandbox that the session was
the last to use is stopped, with all that runs in it.

Example:
  hermbox sessions close build`,
			Flags: []cli.Flag{
				backendFlag(),
				&cli.StringFlag{Name: "sandbox", Usage: "close the one in the sandbox `ID`"},
				&cli.BoolFlag{
					Name:               "all",
					Usage:              "close every session of that name, on every backend and in every project",
					DisableDefaultText: true,
				},
			},
			Before: takes("ID"),
			Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
				scope := runtime.Scope{Backend: c.String("backend"), Sandbox: c.String("sandbox"), All: c.Bool("all")}
				return rt.Session(c.Args().First()).CloseIn(c.Context, scope)
			}),
		}, {
			Name:      "purge",
			Usage:     "destroy sandboxes with their sessions, jobs and files",
			ArgsUsage: "[SANDBOX...]",
			Description: `Without arguments, all of the profile's. Persistent files go too; a workspace or
anything else that was mounted from this machine stays.

Example:
  hermbox sessions purge`,
			Flags: []cli.Flag{
				&cli.BoolFlag{
					Name:               "forget",
					Usage:              "drop the record of a sandbox that cannot be reached",
					DisableDefaultText: true,
				},
			},
			Action: withRuntime(purge),
		}},
	}
}

// A sessionRow is a session together with the state of its sandbox.
type sessionRow struct {
	runtime.SessionInfo
	State string `json:"state"`
}

func listSessions(c *cli.Context, rt *runtime.Runtime) error {
	sessions, sessionsErr := rt.Sessions()
	sandboxes, err := rt.Sandboxes()
	if err := errors.Join(sessionsErr, err); err != nil {
		return err
	}
	states := map[string]string{}
	for _, s := range sandboxes {
		states[s.ID] = s.State
		if !slices.ContainsFunc(sessions, func(session runtime.SessionInfo) bool { return session.Sandbox == s.ID }) {
			sessions = append(sessions, runtime.SessionInfo{
				Backend: s.Backend, Sandbox: s.ID, Workspace: s.Workspace, LastUsed: s.LastUsed,
			})
		}
	}

	all, table := []sessionRow{}, [][]string{{"SESSION", "BACKEND", "SANDBOX", "STATE", "LAST USED", "DIRECTORY"}}
	for _, s := range sessions {
		all = append(all, sessionRow{s, states[s.Sandbox]})
		table = append(table, []string{
			s.ID, s.Backend, s.Sandbox, states[s.Sandbox], s.LastUsed.Local().Format(time.DateTime), s.Cwd,
		})
	}
	if c.Bool("json") {
		return printJSON(all)
	}
	return printTable(table)
}

func purge(c *cli.Context, rt *runtime.Runtime) error {
	ids := c.Args().Slice()
	if len(ids) == 0 {
		sandboxes, err := rt.Sandboxes()
		if err != nil {
			return err
		}
		for _, sandbox := range sandboxes {
			ids = append(ids, sandbox.ID)
		}
	}
	var status error
	for _, id := range ids {
		if err := rt.RemoveSandbox(c.Context, id, c.Bool("forget")); err != nil {
			showError(err)
			status = exitError(1)
		} else {
			say("removed %s", id)
		}
	}
	return status
}
