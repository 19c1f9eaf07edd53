package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func changesCommand() *cli.Command {
	return &cli.Command{
		Name: "changes", Usage: "show what the last command did to the workspace", ArgsUsage: "[NUMBER]",
		Description: `It shows the last command that changed anything, or the change with that number.

Examples:
  hermbox changes --diff
  hermbox changes --list
  hermbox changes 12 --diff --path src/main.go`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "diff", Usage: "show the lines that changed", DisableDefaultText: true},
			&cli.StringSliceFlag{Name: "path", Usage: "show the lines of this `PATH` only", KeepSpace: true},
			&cli.BoolFlag{Name: "list", Usage: "list the changes, newest first", DisableDefaultText: true},
			changesBackendFlag(),
			jsonFlag(),
		},
		Action: withRuntime(showChanges),
	}
}

func undoCommand() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "take back what the last command did to the workspace", ArgsUsage: "[NUMBER]",
		Description: `Repeat it to go further back. If a file has been changed since, it names that and changes nothing.

Examples:
  hermbox undo
  hermbox undo 12
  hermbox undo --to 9
  hermbox undo --keep dev.db
  hermbox undo --redo`,
		Flags: []cli.Flag{
			&cli.IntFlag{
				Name: "to", Usage: "undo every command's change back to `NUMBER`, and that too", DefaultText: "none",
			},
			&cli.StringSliceFlag{Name: "keep", Usage: "leave this `PATH` of the workspace as it is", KeepSpace: true},
			&cli.BoolFlag{Name: "redo", Usage: "take back the last undo", DisableDefaultText: true},
			changesBackendFlag(),
			jsonFlag(),
		},
		Action: withRuntime(undo),
	}
}

func changesBackendFlag() cli.Flag {
	return &cli.StringFlag{Name: "backend", Usage: "use the workspace of the backend `NAME`"}
}

func changeQuery(c *cli.Context) (runtime.ChangeQuery, error) {
	query := runtime.ChangeQuery{Backend: c.String("backend")}
	if !c.Args().Present() {
		return query, nil
	}
	var err error
	if query.ID, err = strconv.Atoi(c.Args().First()); err != nil || query.ID < 1 || c.NArg() > 1 {
		return query, usagef(c, "%q is not the number of a change", strings.Join(c.Args().Slice(), " "))
	}
	return query, nil
}

func showChanges(c *cli.Context, rt *runtime.Runtime) error {
	query, err := changeQuery(c)
	if err != nil {
		return err
	}
	query.Paths = c.StringSlice("path")
	query.Diff = c.Bool("diff") || len(query.Paths) > 0
	if c.Bool("list") {
		if query.Diff || query.ID != 0 {
			return usagef(c, "--list takes no number, --diff or --path")
		}
		return listChanges(c, rt, query)
	}
	change, err := rt.Change(c.Context, query)
	if errors.Is(err, runtime.ErrNoChange) && query.ID == 0 {
		// That nothing has changed is an answer, and no failure.
		if showError(err); wantsJSON(c) {
			return printJSON(nil)
		}
		return nil
	}
	if err != nil {
		return err
	}
	return printChange(c, change)
}

func listChanges(c *cli.Context, rt *runtime.Runtime, query runtime.ChangeQuery) error {
	all, err := rt.Changes(c.Context, query)
	if err != nil {
		return err
	}
	if wantsJSON(c) {
		return printJSON(all)
	}
	rows := [][]string{{"NUMBER", "TIME", "BY", "SESSION", "PATHS", "COMMAND"}}
	for _, change := range all {
		what := change.Command
		if what == "" && len(change.Paths) > 0 {
			what = "(" + change.Paths[0].Path + ")"
		}
		rows = append(rows, []string{
			strconv.Itoa(change.ID), change.Time.Local().Format(time.DateTime), describeAuthor(change),
			plaintext.Cut(change.Session, 24), strconv.Itoa(change.Count), plaintext.Cut(what, 60),
		})
	}
	return printTable(rows)
}

func describeAuthor(change runtime.Change) string {
	words := string(change.Kind)
	if change.Undoes != 0 {
		words = fmt.Sprint("undo of ", change.Undoes)
	}
	if change.Undone {
		words += ", undone"
	}
	return words
}

func printChange(c *cli.Context, change runtime.Change) error {
	if wantsJSON(c) {
		return printJSON(change)
	}
	heading := fmt.Sprintf("change %d (%s)", change.ID, describeAuthor(change))
	if change.Command != "" {
		heading += ": " + plaintext.Cut(change.Command, 200)
	}
	fmt.Println(heading)
	var rows [][]string
	for _, path := range change.Paths {
		note := path.Note
		if path.LeftOut != "" {
			note = strings.TrimPrefix(note+"; not held: "+path.LeftOut, "; ")
		}
		rows = append(rows, []string{"  " + path.Action, path.Path, note})
	}
	err := printTable(rows)
	if change.Diff != "" {
		fmt.Println()
	}
	for line := range strings.Lines(change.Diff) {
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range parts {
			parts[i] = plaintext.Line(parts[i])
		}
		fmt.Println(strings.Join(parts, "\t"))
	}
	for _, text := range change.Notices {
		say("%s", text)
	}
	return err
}

func undo(c *cli.Context, rt *runtime.Runtime) error {
	query, err := changeQuery(c)
	if err != nil {
		return err
	}
	query.Redo, query.Keep = c.Bool("redo"), c.StringSlice("keep")
	if c.IsSet("to") && (query.Redo || query.ID != 0) || query.Redo && query.ID != 0 {
		return usagef(c, "a number, --to and --redo exclude each other")
	}
	ids := []int{query.ID}
	if c.IsSet("to") {
		if ids, err = changesBackTo(c, rt, query, c.Int("to")); err != nil {
			return err
		}
	}
	for _, query.ID = range ids {
		change, err := rt.Undo(c.Context, query)
		if err != nil {
			return err
		}
		if err := printChange(c, change); err != nil {
			return err
		}
	}
	return nil
}

// changesBackTo returns what repeated undos would take back, and then the change that is named.
func changesBackTo(c *cli.Context, rt *runtime.Runtime, query runtime.ChangeQuery, last int) (ids []int, _ error) {
	all, err := rt.Changes(c.Context, query)
	if err != nil {
		return nil, err
	}
	for _, change := range all {
		if change.ID == last {
			if change.Undone && len(ids) > 0 {
				return ids, nil
			}
			return append(ids, last), nil
		}
		if !change.Undone && change.Undoes == 0 && !change.Kind.MayBeAPersons() {
			ids = append(ids, change.ID)
		}
	}
	return nil, usagef(c, "there is no change %d", last)
}
