package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func logCommand() *cli.Command {
	return &cli.Command{
		Name:        "log",
		Usage:       "show recent commands, decisions, grants and deliveries",
		Description: "Example:\n  hermbox log -n 500 --json",
		Flags: []cli.Flag{
			&cli.UintFlag{
				Name:    "limit",
				Aliases: []string{"n"},
				Value:   50,
				Usage:   "show the newest `N` entries, or all for 0",
			},
			jsonFlag(),
		},
		Before: takes(),
		Action: withRuntime(showLog),
	}
}

func showLog(c *cli.Context, rt *runtime.Runtime) error {
	entries, err := rt.Log(cmp.Or(int(c.Uint("limit")), -1))
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(entries)
	}
	rows := [][]string{{"TIME", "KIND", "BACKEND", "SESSION", "OUTCOME", "SUBJECT"}}
	for _, e := range entries {
		outcome := cmp.Or(e.Decision, e.Status)
		if e.Status == string(runtime.StatusOK) && e.ExitCode != nil {
			outcome = fmt.Sprint("exit ", *e.ExitCode)
		}
		if e.By != "" {
			outcome += " (" + e.By + ")"
		}
		subject := plaintext.Cut(strings.TrimSpace(cmp.Or(e.Command, e.Path, e.Plugin,
			egress.JoinHost(e.Host, e.Port))), 120)
		if e.Host != "" && e.Command != "" {
			subject = e.Host + ", for " + subject
		}
		rows = append(rows, []string{
			e.Time.Local().Format(time.DateTime), e.Kind, e.Backend, e.Session, outcome, subject,
		})
	}
	return printTable(rows)
}
