package policy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// Printable masks the secrets in a message, and makes it one line of plain text.
func (p *Policy) Printable(text string) string { return plaintext.Line(p.Secrets.Mask(text)) }

// Report is [Policy.Printable] for an error, which stays its cause. Report(nil) is nil.
func (p *Policy) Report(err error) error {
	if err == nil {
		return nil
	}
	report := abi.AsError(err)
	report.Message, report.Hint = p.Printable(report.Message), p.Printable(report.Hint)
	if choices, ok := errors.AsType[withChoices](err); ok {
		report.Hint = strings.Join(choices.lines, "\n")
	}
	return report
}

// WithChoices gives err a hint of several lines, each a way forward. They must be hermbox's own words.
func WithChoices(err error, lines ...string) error { return withChoices{err, lines} }

type withChoices struct {
	error
	lines []string
}

func (w withChoices) Unwrap() error { return w.error }

// WithHint returns an error's message followed by its hint, if it has one.
func WithHint(err error) string {
	e := abi.AsError(err)
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + "; " + strings.ReplaceAll(e.Hint, "\n", "; ")
}

// Warnings says what is wrong with the files that the policy was read from.
func (p *Policy) Warnings() []string {
	warnings := p.Config.Warnings()
	if problem := p.inventory.Problem; problem != nil {
		warnings = append(warnings, WithHint(problem))
	}
	return warnings
}

// Warn gives the embedder's logger a warning.
func (p *Policy) Warn(text string) { p.logger.Warn(p.Printable(text)) }

// Info tells the embedder's logger of progress, or of a notice that has no result to go in.
func (p *Policy) Info(text string) { p.logger.Info(p.Printable(text)) }

// Debug tells the embedder's logger of a failure that will be tried again.
func (p *Policy) Debug(text string) { p.logger.Debug(p.Printable(text)) }

// Log appends an entry to the profile's log, without its secrets. A log that cannot be written
// gives a warning, and does not stop work.
func (p *Policy) Log(entry logfile.Entry) {
	if err := p.log.Append(p.ForLog(entry)); err != nil {
		p.Warn("the log could not be written: " + err.Error())
	}
}

// ForLog returns an entry as it may be stored: masked, and with the policy's origin unless it has one.
func (p *Policy) ForLog(entry logfile.Entry) logfile.Entry {
	command, cut := p.MaskCommand(entry.Command)
	entry.Command, entry.Origin = "", cmp.Or(entry.Origin, p.origin)
	entry = entry.Masked(p.MaskForStorage)
	entry.Command, entry.Cut = command, cut
	return entry
}

// Origin returns whose work the policy logs.
func (p *Policy) Origin() logfile.Origin { return p.origin }

// WithOrigin returns a policy that logs its entries with the fields that are set in origin.
func (p *Policy) WithOrigin(origin logfile.Origin) *Policy {
	next := *p
	next.origin = logfile.Origin{
		Call:      cmp.Or(origin.Call, p.origin.Call),
		Sandbox:   cmp.Or(origin.Sandbox, p.origin.Sandbox),
		Workspace: cmp.Or(p.Secrets.Mask(origin.Workspace), p.origin.Workspace),
	}
	return &next
}

// ReadLog returns the newest n entries of the log, or all if n is negative, oldest first.
func (p *Policy) ReadLog(n int) ([]logfile.Entry, error) {
	entries, unreadable, err := p.log.Last(n)
	if unreadable > 0 {
		p.Warn(fmt.Sprintf("%d lines of the log could not be read", unreadable))
	}
	for i, entry := range entries {
		entries[i] = entry.Masked(p.MaskForStorage) // a secret may have become known since
	}
	return entries, err
}

// MaskForStorage masks text that is to be stored, which may hold a secret that is not yet known.
func (p *Policy) MaskForStorage(text string) string {
	text = p.Secrets.Mask(text)
	return credential.MaskShapes(text[:min(len(text), longestMasked)], secrets.Mask)
}

// longestMasked is more than any record keeps, so that a secret where a record ends is seen whole.
const longestMasked = logfile.MaxCommandBytes + 8<<10

// MaskCommand is [Policy.MaskForStorage] for as much of a command as is kept. cut counts the rest.
func (p *Policy) MaskCommand(text string) (kept string, cut int) {
	text, unread := logfile.Shorten(p.Secrets.Mask(text), longestMasked)
	kept, cut = logfile.Shorten(credential.MaskShapes(text, secrets.Mask), logfile.MaxCommandBytes)
	return kept, cut + unread
}
