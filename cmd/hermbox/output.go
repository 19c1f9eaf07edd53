package main

// Data goes to stdout. Messages go to stderr, after the program's name, in lower case
// and without a full stop; a hint has a line of its own. Text from a user, a plugin or
// a sandbox passes through package plaintext, except a command's own output.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
)

// An exitError is an exit status whose cause has been shown already.
type exitError int

func (e exitError) Error() string { return fmt.Sprint("exit status ", int(e)) }

// exitStatus shows an error, and returns the status for it.
func exitStatus(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitError](err); ok {
		return int(status)
	}
	showError(err)
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func showError(err error) {
	flat := abi.AsError(err)
	if errors.As(err, new(config.PinnedEditError)) {
		// The refusal to change a pinned key is a whole sentence, worded as in Hermes Agent.
		fmt.Fprintln(os.Stderr, plaintext.Line(flat.Message))
		return
	}
	for line := range strings.Lines(flat.Message) {
		say("%s", strings.TrimSuffix(line, "\n"))
	}
	for line := range strings.Lines(flat.Hint) {
		say("hint: %s", strings.TrimSuffix(line, "\n"))
	}
}

func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "hermbox:", plaintext.Line(fmt.Sprintf(format, args...)))
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

// wantsJSON finds the flag also where it stands before a subcommand's name.
func wantsJSON(c *cli.Context) bool {
	return slices.ContainsFunc(c.Lineage(), func(level *cli.Context) bool { return level.Bool("json") })
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func printTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = plaintext.Line(row[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	return table.Flush()
}

// A logHandler shows the runtime's log as messages.
type logHandler struct{ level slog.Level }

func newLogHandler(debug bool) logHandler {
	if debug {
		return logHandler{slog.LevelDebug}
	}
	return logHandler{slog.LevelInfo}
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h logHandler) WithGroup(string) slog.Handler                    { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	prefix := ""
	if record.Level >= slog.LevelWarn {
		prefix = "warning: "
	}
	record.Attrs(func(attr slog.Attr) bool {
		prefix += fmt.Sprintf("%s %s: ", attr.Key, attr.Value)
		return true
	})
	say("%s%s", prefix, record.Message)
	return nil
}
