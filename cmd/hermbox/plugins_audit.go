package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/audit"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func pluginsAuditCommand() *cli.Command {
	return &cli.Command{
		Name:      "audit",
		Usage:     "show all that a plugin can do, without running it",
		ArgsUsage: "NAME|FILE",
		Description: `The exit status is 1 if it is wider than --against, or has a finding as severe as --fail-on.
With --against, a finding that the old version has too does not count.

Example:
  hermbox plugins audit new.wasm --against acmebox --fail-on high`,
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "against", Usage: "compare it with `OLD`, a file or an installed plugin"},
			&cli.StringFlag{
				Name: "fail-on", Usage: "fail on a finding of this `SEVERITY` or above: low, medium or high",
			},
		},
		Before: takes("NAME|FILE"),
		Action: withRuntime(auditPlugin),
	}
}

// auditNamed audits a bundled plugin, an installed one or a file.
func auditNamed(c *cli.Context, rt *runtime.Runtime) (*plugins.Report, error) {
	report, err := audit.Bundled(rt, c.Args().First())
	if err == nil && c.IsSet("against") {
		return nil, usagef(c, "--against is not for a bundled plugin")
	}
	if !errors.Is(err, audit.ErrNotBundled) {
		return report, err
	}
	manager, err := rt.Plugins()
	if err != nil {
		return nil, err
	}
	f, err := openPlugin(manager, c.Args().First())
	var earlier *plugins.File
	if err == nil && c.IsSet("against") {
		earlier, err = openPlugin(manager, c.String("against"))
	}
	if err != nil {
		return nil, err
	}
	return manager.Audit(f, earlier), nil
}

func auditPlugin(c *cli.Context, rt *runtime.Runtime) error {
	threshold := plugins.Severity(strings.ToLower(c.String("fail-on"))).Rank()
	if c.IsSet("fail-on") && threshold == 0 {
		return usagef(c, "--fail-on takes low, medium or high")
	}
	report, err := auditNamed(c, rt)
	if err != nil {
		return err
	}
	if !c.Bool("json") {
		audit.Print(os.Stdout, report, true)
	} else if err := printJSON(report); err != nil {
		return err
	}
	switch {
	case report.Changes != nil && len(report.Changes.Wider) > 0:
		say("%s %s is wider than %s", report.Name, report.Version, report.Changes.From)
	case threshold > 0 && report.Worst().Severity.Rank() >= threshold:
		say("%s has a finding of severity %s", report.Name, report.Worst().Severity)
	default:
		return nil
	}
	return exitError(1)
}

// A page writes lines of plain text.
type page struct{ io.Writer }

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p, plaintext.Line(fmt.Sprintf(format, args...)))
}
