package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/config"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "examine the configuration and the backends, and run a test command",
		Description: `The exit status is 1 if anything fails. Warnings count only with --strict. A backend
that is not ready counts only while it is the selected one.

Examples:
  hermbox doctor --json
  hermbox doctor --strict`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "strict", Usage: "exit with status 1 on a warning too", DisableDefaultText: true},
			jsonFlag(),
		},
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
	findings = withoutRepeats(findings)
	failed := slices.ContainsFunc(findings, func(f config.Finding) bool {
		return f.Status == config.Fail || f.Status == config.Warn && c.Bool("strict")
	})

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

// withoutRepeats drops a warning that says what an earlier finding did, as a notice of
// the test command may.
func withoutRepeats(findings []config.Finding) []config.Finding {
	seen := map[string]bool{}
	return slices.DeleteFunc(findings, func(f config.Finding) bool {
		repeated := seen[f.Detail]
		seen[f.Detail] = true
		return repeated && f.Status == config.Warn
	})
}
