package runtime

import (
	"github.com/hermbox/hermbox/runtime/internal/activity"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
)

// A LogEntry is one line of the profile's log.
type LogEntry logfile.Entry

// Log returns the newest n entries of the log, or all if n is negative, oldest first.
func (r *Runtime) Log(n int) ([]LogEntry, error) {
	stored, err := r.policies.CurrentOrLast().ReadLog(n)
	entries := make([]LogEntry, len(stored))
	for i, entry := range stored {
		entries[i] = LogEntry(entry)
	}
	return entries, err
}

// These are what a [Runtime.Monitor] tells. docs/http.md describes them.
type (
	Activity        = activity.Item
	ActivityQuery   = activity.Query
	SessionActivity = activity.Session
	Versions        = activity.Versions
	AccessInForce   = activity.AccessInForce
)

// Monitor returns the view of what every process does in the profile, for the dashboard.
func (r *Runtime) Monitor() *activity.Monitor { return r.monitor }
