package jobs

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

// echoTimeout is how long keys may take to be shown by the kernel or a shell, which as a rule do show them.
const echoTimeout = 2 * time.Second

// keyOrText matches a key that sends a sequence, or else a run of characters.
var keyOrText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-9;]*[A-Z~]|O[A-Z])|[^\x00-\x1f\x7f]+`)
})

// logKeys logs the keys, but of their text only what the terminal has shown. Its modes alone cannot
// tell that: a program that takes each key decides by itself what to show.
func (v *viewer) logKeys(ctx context.Context, keys string, before shell.TerminalReport) {
	length := 0
	for _, part := range keyOrText().FindAllString(keys, -1) {
		if part[0] != '\x1b' {
			length += len(part)
		}
	}
	shown := withoutSpace(v.shownSince(ctx, before, length))
	text := keyOrText().ReplaceAllStringFunc(keys, func(part string) string {
		if part[0] == '\x1b' || shown != "" && strings.Contains(shown, withoutSpace(part)) {
			return part
		}
		return "[not shown]"
	})
	v.watch.log(strings.ReplaceAll(text, "\r", "\n"), "typed into ")
}

// shownSince returns what has been printed since text of some length was typed. What cannot be read counts
// as not shown.
func (v *viewer) shownSince(ctx context.Context, before shell.TerminalReport, length int) string {
	state := terminalOf("", before)
	if length == 0 || state.HidesKeys() {
		return ""
	}
	echo := request{Read: before.Printed + int64(length), Wait: quietTime}
	if state.Echo || state.ShellReads() {
		echo.Wait = echoTimeout
	}
	_ = v.ask(ctx, echo)
	var shown strings.Builder
	report, _ := v.watch.ask(ctx, func(job shell.Job) string { return job.Read(before.Printed) })
	_, _ = terminal.TextWriter(&shown).Write(report.Output)
	return shown.String()
}

// withoutSpace undoes the wrapping of a line.
func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// log records what was done to the job's terminal.
func (w *Watch) log(text, what string) {
	w.policy.Log(logfile.Entry{
		Kind: logfile.Command, Backend: w.sandbox.Backend, Session: w.job.Session, Status: "ok",
		Command: text, Reason: what + w.job.ID,
		Origin: logfile.Origin{Sandbox: w.sandbox.ID, Workspace: w.policy.Secrets.Mask(string(w.job.Workspace))},
	})
}
