package runtime

import "time"

// A LogEntry is one line of the profile's log. Each kind uses the fields that apply.
type LogEntry struct {
	Version int       `json:"v"`
	Time    time.Time `json:"time"`
	// Kind is "command", "decision", "grant", "delivery" or "network".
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
	Host       string   `json:"host,omitempty"`
	Port       int      `json:"port,omitempty"` // zero for the lookup of a name
	// Credentials are the names of variables.
	Credentials []string `json:"credentials,omitempty"`
}

// Log returns the newest n entries of the log, or all if n is negative, oldest first.
func (r *Runtime) Log(n int) ([]LogEntry, error) {
	stored, err := r.policies.CurrentOrLast().ReadLog(n)
	entries := make([]LogEntry, len(stored))
	for i, entry := range stored {
		entries[i] = LogEntry(entry)
	}
	return entries, err
}
