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

type (
	// Activity is one item of what a [Runtime.Monitor] tells. docs/http.md describes these types.
	Activity = activity.Item
	// An ActivityQuery picks items.
	ActivityQuery = activity.Query
	// SessionActivity is a session with its latest work.
	SessionActivity = activity.Session
	// Versions change when there is something new to ask for.
	Versions = activity.Versions
	// AccessInForce is what a sandbox may read, write and reach.
	AccessInForce = activity.AccessInForce
)

// Monitor returns the view of what every process does in the profile, for the dashboard.
func (r *Runtime) Monitor() *activity.Monitor { return r.monitor }
