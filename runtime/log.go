package runtime

import (
	"fmt"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/journal"
)

// A LogEntry is one line of the profile's log. Each kind uses the fields that apply.
type LogEntry struct {
	Version int       `json:"v"`
	Time    time.Time `json:"time"`
	// Kind is "command", "decision", "grant" or "delivery".
	Kind string `json:"kind"`

	Backend    string   `json:"backend,omitempty"`
	Session    string   `json:"session,omitempty"`
	Command    string   `json:"command,omitempty"`
	Cwd        string   `json:"cwd,omitempty"`
	Status     string   `json:"status,omitempty"`
	ExitCode   *int     `json:"exit_code,omitempty"`
	DurationMS int64    `json:"duration_ms,omitempty"`
	Decision   string   `json:"decision,omitempty"`
	Reason     string   `json:"reason,omitempty"`
	Rules      []string `json:"rules,omitempty"`
	Plugin     string   `json:"plugin,omitempty"`
	SHA256     string   `json:"sha256,omitempty"`
	Path       string   `json:"path,omitempty"`
	Bytes      int64    `json:"bytes,omitempty"`
}

// Log returns the newest n entries of the log, or all if n is negative, oldest first.
func (r *Runtime) Log(n int) ([]LogEntry, error) {
	stored, unreadable, err := r.journal.Last(n)
	if unreadable > 0 {
		r.logger.Warn(fmt.Sprintf("%d lines of the log could not be read", unreadable))
	}
	entries := make([]LogEntry, len(stored))
	p := r.latest()
	for i, entry := range stored {
		entries[i] = LogEntry(p.maskEntry(entry)) // a secret may have become known since
	}
	return entries, err
}

// record appends an entry to the log, without its secrets. A log that cannot be written
// does not stop work, but is never passed over in silence.
func (r *Runtime) record(p *policy, entry journal.Entry) {
	if err := r.journal.Append(p.maskEntry(entry)); err != nil {
		r.logger.Warn(p.printable("the log could not be written: " + err.Error()))
	}
}

func (p *policy) maskEntry(entry journal.Entry) journal.Entry {
	for _, text := range []*string{&entry.Backend, &entry.Session, &entry.Command, &entry.Cwd, &entry.Reason, &entry.Path} {
		*text = p.forRecord(*text)
	}
	return entry
}

func (e *execution) log(entry journal.Entry) {
	entry.Backend, entry.Session, entry.Command = e.target.name, e.id, e.command.Text
	e.runtime.record(e.target.policy, entry)
}

func (e *execution) logResult(result Result) {
	entry := journal.Entry{Kind: journal.Command, Cwd: e.dir, Status: string(result.Status), ExitCode: &result.ExitCode, DurationMS: result.DurationMS}
	if result.Error != nil {
		entry.Reason = result.Error.Message
	} else if result.Job != "" {
		entry.ExitCode, entry.Reason = nil, "in the background, as "+result.Job
	}
	e.log(entry)
}
