package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime/config"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "examine the configuration and the backends, and run a test command",
		Description: `The exit status is 1 if anything fails. Warnings do not count, and neither does a
backend that is not ready while it is not the selected one.

Example:
  hermbox doctor --json`,
		Flags:  []cli.Flag{jsonFlag()},
		Before: takes(),
		Action: doctor,
	}
}

func doctor(c *cli.Context) error {
	var findings []config.Finding
	rt, err := open(c)
	if err == nil {
		defer rt.Close()
		findings, err = rt.Doctor(c.Context)
	}
	if err != nil {
		findings = append(findings, config.Finding{Status: config.Fail, Label: "configuration", Detail: err.Error()})
	}
	failed := slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Status == config.Fail })

	if c.Bool("json") {
		err = printJSON(map[string]any{"ok": !failed, "findings": findings})
	} else {
		var rows [][]string
		for _, f := range findings {
			rows = append(rows, []string{string(f.Status), f.Label, f.Detail})
		}
		err = printTable(rows)
	}
	if err == nil && failed {
		return exitError(1)
	}
	return err
}
