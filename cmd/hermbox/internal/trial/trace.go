package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/plaintext"
)

// maxLines bounds what a plugin can log between two checks.
const maxLines = 1000

// A trace is a [slog.Handler] that keeps the runtime's log, in which secrets are masked.
type trace struct {
	mu       sync.Mutex
	lines    []line
	reported int
	since    time.Time
}

type line struct {
	at   time.Time
	text string
}

func (*trace) Enabled(context.Context, slog.Level) bool { return true }
func (t *trace) WithAttrs([]slog.Attr) slog.Handler     { return t }
func (t *trace) WithGroup(string) slog.Handler          { return t }

func (t *trace) Handle(_ context.Context, record slog.Record) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.lines)-t.reported < maxLines {
		t.lines = append(t.lines, line{record.Time, "log: " + record.Message})
	}
	return nil
}

// take returns the lines since the last call, and when that was.
func (t *trace) take() (lines []line, since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines, since = slices.Clone(t.lines[t.reported:]), t.since
	t.reported, t.since = len(t.lines), time.Now()
	return lines, since
}

func (t *trace) all() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return fmt.Sprint(t.lines)
}

// report ends a check, and gives it what was logged and run since the one before.
func (t *trial) report(name string, err error) {
	skipped := errors.Is(err, conformance.ErrNotApplicable)
	check := Check{Name: name, OK: err == nil || skipped, Skipped: skipped, Trace: []string{}}
	if flat := abi.AsError(err); flat != nil {
		check.Detail = t.printable(strings.TrimSuffix(flat.Message+"; "+flat.Hint, "; "))
	}
	lines, since := t.trace.take()
	const mostCommands = 64
	entries, _ := t.rt.Log(mostCommands) // the trace is only an aid
	for _, entry := range entries {
		if entry.Kind == "command" && entry.ExitCode != nil && entry.Time.After(since) {
			text := fmt.Sprintf("run: %s: %s, exit code %d, %d ms",
				plaintext.Cut(entry.Command, 200), entry.Status, *entry.ExitCode, entry.DurationMS)
			lines = append(lines, line{entry.Time, text})
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })
	for _, l := range lines {
		check.Trace = append(check.Trace, t.printable(l.text))
	}
	if t.Report != nil && (err != nil || t.chooses(name)) {
		t.Report(check)
	}
}

func (t *trial) printable(text string) string {
	for name, value := range t.secrets {
		if len(value) >= minSecret {
			text = strings.ReplaceAll(text, value, "["+name+"]")
		}
	}
	return plaintext.Line(text)
}
