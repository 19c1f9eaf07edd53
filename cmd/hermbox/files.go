package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/hermbox/hermbox/runtime"
)

func filesCommand() *cli.Command {
	const rules = `As with cp -R, a destination that is a folder gets the copy inside it, and a source
that ends in /. stands for what it holds. Nothing changes until all of it has
arrived. A new file gets the source's mode; one that is replaced keeps its own, with
its owner and hard links. Credentials are never copied.

Example:
  `
	flags := func() []cli.Flag {
		return []cli.Flag{
			backendFlag(),
			sessionFlag(),
			&cli.Int64Flag{
				Name: "limit", Value: runtime.DefaultMaxTransfer >> 20,
				Usage: "refuse to copy more than `MIB` mebibytes",
			},
			jsonFlag(),
		}
	}
	return &cli.Command{
		Name:   "files",
		Usage:  "copy files and folders into and out of a sandbox",
		Action: needsCommand,
		Subcommands: []*cli.Command{{
			Name:        "put",
			Usage:       "copy a file or folder into the sandbox",
			ArgsUsage:   "HOST SANDBOX",
			Description: rules + "hermbox files put --backend docker data.csv /workspace/",
			Flags:       append(flags(), approveFlag("say yes if writing there needs approval")),
			Before:      takes("HOST", "SANDBOX"),
			Action:      copyWith((*runtime.Session).PutFiles),
		}, {
			Name:        "get",
			Usage:       "copy a file or folder out of the sandbox",
			ArgsUsage:   "SANDBOX HOST",
			Description: rules + "hermbox files get --backend docker /workspace/dist .",
			Flags:       flags(),
			Before:      takes("SANDBOX", "HOST"),
			Action:      copyWith((*runtime.Session).GetFiles),
		}},
	}
}

func fileOptions(c *cli.Context) (runtime.FileOptions, error) {
	options := runtime.FileOptions{
		Backend:       c.String("backend"),
		FromLaunchDir: !c.IsSet("session"),
		MaxBytes:      c.Int64("limit") << 20,
		Approved:      c.Bool("approve"),
	}
	if interactive() {
		options.Ask = askApproval
	}
	// An unset shell variable must not select the default, which may confine less.
	if c.IsSet("backend") && strings.TrimSpace(options.Backend) == "" {
		return options, usagef(c, "--backend is empty")
	}
	if limit := c.Int64("limit"); c.IsSet("limit") && (limit < 1 || limit > 1<<30) {
		return options, usagef(c, "--limit must be from 1 to %d", 1<<30)
	}
	return options, nil
}

type copyFunc func(*runtime.Session, context.Context, string, string, runtime.FileOptions) (runtime.Transfer, error)

func copyWith(move copyFunc) cli.ActionFunc {
	return withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
		options, err := fileOptions(c)
		if err != nil {
			return err
		}
		var line progressLine
		if term.IsTerminal(int(os.Stderr.Fd())) {
			options.Progress = line.show
		}
		result, err := move(rt.Session(c.String("session")), c.Context, c.Args().Get(0), c.Args().Get(1), options)
		line.erase()
		if err != nil {
			return err
		}
		if c.Bool("json") {
			return printJSON(result)
		}
		for _, skipped := range result.Skipped {
			say("warning: left out %s: %s", skipped.Path, skipped.Reason)
		}
		say("copied %s to %s", byteCount(result.Bytes), result.Path)
		return nil
	})
}

// A progressLine is one line of a terminal that is written over.
type progressLine struct{ shown time.Time }

const eraseLine = "\r\x1b[K"

func (p *progressLine) show(done, total int64) {
	if time.Since(p.shown) >= 100*time.Millisecond {
		p.shown = time.Now()
		fmt.Fprintf(os.Stderr, "%shermbox: %s of %s (%d%%)",
			eraseLine, byteCount(done), byteCount(total), 100*done/max(total, 1))
	}
}

func (p *progressLine) erase() {
	if !p.shown.IsZero() {
		fmt.Fprint(os.Stderr, eraseLine)
	}
}

func byteCount(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}
