package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/trial"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func pluginsTestCommand() *cli.Command {
	return &cli.Command{
		Name:      "test",
		Usage:     "run the conformance suite and secret checks against a plugin's service",
		ArgsUsage: "NAME|FILE",
		Description: `This runs the plugin with your credential and settings for it, under a grant that ends
with the test. Audit somebody else's plugin first. The sandbox is destroyed afterwards.
The exit status is 1 if a check fails.

Examples:
  hermbox plugins test mybox.wasm --set url=http://127.0.0.1:8377
  hermbox plugins test mybox.wasm --run lifecycle --timeout 600`,
		Flags: append(namingFlags(), jsonFlag(),
			&cli.StringSliceFlag{Name: "set", Usage: "a setting as `KEY=VALUE`, for this test only", KeepSpace: true},
			&cli.StringFlag{
				Name: "run", Usage: "run only the checks whose names match the regular expression `PATTERN`",
			},
			&cli.Float64Flag{Name: "timeout", Usage: "fail the whole test after `SECONDS`", DefaultText: "none"},
			&cli.BoolFlag{
				Name:               "trace",
				Usage:              "show the commands and log of every check, and not only of failed ones",
				DisableDefaultText: true,
			},
		),
		Before: takes("NAME|FILE"),
		Action: withRuntime(testPlugin),
	}
}

func testPlugin(c *cli.Context, rt *runtime.Runtime) error {
	only, err := regexp.Compile("(?i)" + c.String("run"))
	if err != nil {
		return usagef(c, "--run: %v", err)
	}
	timeout, err := timeoutFlag(c)
	if err != nil {
		return err
	}
	ctx := c.Context
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the test passed its --timeout of %v", timeout))
		defer cancel()
	}
	manager, err := rt.Plugins()
	if err != nil {
		return err
	}
	f, err := openPlugin(manager, c.Args().First())
	if err != nil {
		return err
	}
	checks, failed := []trial.Check{}, 0
	err = trial.Run(ctx, rt, f, trial.Options{
		Only:     only,
		Settings: c.StringSlice("set"),
		Consent: plugins.Consent{
			Bind: c.StringSlice("bind"), Programs: c.StringSlice("allow-program"), Ask: announceTrial,
		},
		Report: func(check trial.Check) {
			if checks = append(checks, check); !check.OK {
				failed++
			}
			if !c.Bool("json") {
				printCheck(check, c.Bool("trace"))
			}
		},
	})
	if errors.Is(err, trial.ErrNoCheck) {
		return usagef(c, "--run %q matches no check", c.String("run"))
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = context.Cause(ctx)
	}
	if c.Bool("json") {
		err = errors.Join(err, printJSON(map[string]any{
			"name": f.Manifest().Name, "sha256": f.SHA256(), "ok": err == nil && failed == 0, "checks": checks,
		}))
	}
	switch {
	case err != nil:
		return err
	case failed > 0:
		say("%d of %d checks failed", failed, len(checks))
		return exitError(1)
	}
	say("all %d checks passed", len(checks))
	return nil
}

func announceTrial(_ context.Context, report *plugins.Report) (bool, error) {
	say("testing %s %s under a temporary grant", report.Name, report.Version)
	for _, origin := range slices.Concat(report.Capabilities.HTTP, report.Capabilities.WebSocket) {
		if origin.Credential != nil {
			say("%s goes to %s", origin.Credential.Env, cmp.Or(origin.Configured, origin.URL, origin.Setting))
		}
	}
	return true, nil
}

func printCheck(check trial.Check, withTrace bool) {
	p := page{os.Stdout}
	switch {
	case check.Skipped:
		p.line("skip  %s (%s)", check.Name, check.Detail)
	case check.OK:
		p.line("ok    %s", check.Name)
	default:
		p.line("FAIL  %s", check.Name)
		p.line("      %s", check.Detail)
	}
	if withTrace || !check.OK {
		for _, line := range check.Trace {
			p.line("      | %s", line)
		}
	}
}
