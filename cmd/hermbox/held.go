package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func heldCommand() *cli.Command {
	return &cli.Command{
		Name:  "held",
		Usage: "review the changes that the jail took back",
		Description: `The jail takes back a change that would run outside it: a git hook, a git setting that
names a program, or a setting of an agent or editor. With no subcommand, this lists them.

Example:
  hermbox held --json`,
		Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return needsCommand(c)
			}
			return withRuntime(listHeld)(c)
		},
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "list held changes, oldest first",
			Description: "Example:\n  hermbox held list --json",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes(),
			Action:      withRuntime(listHeld),
		}, {
			Name: "show", Usage: "print a held change", ArgsUsage: "ID",
			Description: "Example:\n  hermbox held show 5d1d8ae093ad",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes("ID"),
			Action:      withRuntime(showHeld),
		}, {
			Name: "restore", Usage: "apply held changes, which may then run outside the jail", ArgsUsage: "ID...",
			Description: "Example:\n  hermbox held restore 5d1d8ae093ad",
			Action:      forEachHeld(restoreHeld),
		}, {
			Name: "drop", Usage: "delete held changes", ArgsUsage: "ID...",
			Description: "Example:\n  hermbox held drop 5d1d8ae093ad",
			Action: forEachHeld(func(_ *cli.Context, rt *runtime.Runtime, id string) error {
				return rt.DropHeld(id)
			}),
		}},
	}
}

func listHeld(c *cli.Context, rt *runtime.Runtime) error {
	changes := rt.HeldChanges()
	if wantsJSON(c) {
		return printJSON(changes)
	}
	rows := [][]string{{"ID", "TIME", "CHANGE", "PATH"}}
	for _, change := range changes {
		rows = append(rows, []string{
			change.ID, change.Time.Local().Format(time.DateTime), plaintext.Cut(describeHeld(change), 60), change.Path,
		})
	}
	return printTable(rows)
}

func describeHeld(change runtime.HeldChange) string {
	if len(change.Keys) > 0 {
		return strings.Join(change.Keys, ", ")
	}
	if change.Executable {
		return "executable file"
	}
	return change.Kind
}

func showHeld(c *cli.Context, rt *runtime.Runtime) error {
	change, err := rt.HeldChange(c.Args().First())
	if err != nil {
		return err
	}
	if wantsJSON(c) {
		return printJSON(change)
	}
	err = printTable([][]string{
		{"path:", change.Path},
		{"change:", describeHeld(change)},
		{"taken back:", change.Time.Local().Format(time.DateTime)},
		{"because:", change.Reason},
	})
	// The bar keeps a line of the content from passing for one of hermbox's.
	for line := range strings.Lines(change.Content) {
		fmt.Println("|", plaintext.Line(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
	if change.Masked {
		say("warning: a part that looks like a secret is masked here, and would be restored as it is")
	}
	return err
}

func restoreHeld(c *cli.Context, rt *runtime.Runtime, id string) error {
	replaced, err := rt.RestoreHeld(c.Context, id)
	if replaced != "" {
		say("the file had been edited since; that version is now held as %s", replaced)
	}
	return err
}

// forEachHeld goes on after an id that fails.
func forEachHeld(do func(c *cli.Context, rt *runtime.Runtime, id string) error) cli.ActionFunc {
	return withRuntime(func(c *cli.Context, rt *runtime.Runtime) (err error) {
		if !c.Args().Present() {
			return usagef(c, "ID is missing")
		}
		for _, id := range c.Args().Slice() {
			err = errors.Join(err, do(c, rt, id))
		}
		return err
	})
}
