package main

import (
	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func backendsCommand() *cli.Command {
	return &cli.Command{
		Name:  "backends",
		Usage: "list the backends",
		Description: "A star marks the one that terminal.backend selects. " +
			"Health is judged without running anything.\n\n" +
			"Example:\n  hermbox backends --json",
		Flags:  []cli.Flag{jsonFlag()},
		Before: takes(),
		Action: withRuntime(listBackends),
	}
}

func listBackends(c *cli.Context, rt *runtime.Runtime) error {
	backends, err := rt.Backends()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(backends)
	}
	rows := [][]string{{"  NAME", "ORIGIN", "HEALTH", "DESCRIPTION"}}
	for _, b := range backends {
		mark := "  "
		if b.Selected {
			mark = "* "
		}
		origin := string(b.Origin)
		if b.Managed {
			origin = "managed"
		}
		rows = append(rows, []string{mark + b.Name, origin, b.Health.State, b.Description})
		if b.Health.Problem != nil {
			rows = append(rows, []string{"", "", "", "(" + b.Health.Problem.Message + ")"})
		}
	}
	return printTable(rows)
}
