package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "say where commands run, and under what policy",
		Description: "It runs nothing; doctor does.\n\nExample:\n  hermbox status --json",
		Flags:       []cli.Flag{jsonFlag()},
		Before:      takes(),
		Action:      withRuntime(showStatus),
	}
}

func showStatus(c *cli.Context, rt *runtime.Runtime) error {
	status, err := rt.Summary()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(status)
	}
	rows := [][]string{{"Backend", fmt.Sprintf("%s (%s)", status.Backend, origin(status.BackendOrigin, status.Pinned))}}
	if status.Problem != nil {
		rows = append(rows, []string{"Problem", status.Problem.Message})
		for line := range strings.SplitSeq(status.Problem.Hint, "\n") {
			rows = append(rows, []string{"", line})
		}
	}
	if status.ConfinementText != "" {
		rows = append(rows, []string{"Confinement", status.ConfinementText})
	}
	for _, lack := range status.Lacks {
		rows = append(rows, []string{"", lack})
	}
	if status.Network != "" {
		rows = append(rows, []string{"Network", status.Network})
	}
	if status.Limits != "" {
		rows = append(rows, []string{"Limits", status.Limits})
	}
	if status.Checkpoints != "" {
		rows = append(rows, []string{"Checkpoints", status.Checkpoints})
	}
	if status.Held > 0 {
		rows = append(rows, []string{"Held", fmt.Sprintf("%d taken back; see `hermbox held`", status.Held)})
	}
	title := "Plugins"
	for _, plugin := range status.Plugins {
		text := strings.TrimSpace(plugin.Name + " " + plugin.Version)
		if plugin.Managed {
			text += " (managed)"
		}
		text += ": " + plugin.Health.State
		if plugin.Health.Problem != nil {
			text += ": " + plugin.Health.Problem.Message
		}
		rows, title = append(rows, []string{title, text}), ""
	}
	managed := "none"
	if m := status.Managed; m.Dir != "" {
		managed = describeManaged(m)
	}
	return printTable(append(rows,
		[]string{"Approval", status.Approval},
		[]string{"Managed", managed},
		[]string{"Profile", status.Profile},
		[]string{"Backends", strings.Join(status.Backends, ", ")},
		[]string{"Sandboxes", fmt.Sprintf("%d running, with %d sessions in all", status.Sandboxes, status.Sessions)},
	))
}
