package logfile

import (
	"fmt"
	"time"

	"github.com/hermbox/hermbox/internal/plaintext"
)

// Version is the format of the lines written here. Adding a field keeps it.
const Version = 1

// The kinds of entry.
const (
	Command  = "command"  // a command ended
	Decision = "decision" // approval allowed or refused one
	Grant    = "grant"    // a plugin's grant changed
	Delivery = "delivery" // a file was delivered or refused
	Network  = "network"  // a host was allowed or refused
)

// An Entry is one line of the log. Each kind uses the fields that apply.
type Entry struct {
	Version int       `json:"v"`    // set by Append
	Time    time.Time `json:"time"` // set by Append if zero
	Kind    string    `json:"kind"`

	Backend    string   `json:"backend,omitempty"`
	Session    string   `json:"session,omitempty"`
	Command    string   `json:"command,omitempty"`
	Cwd        string   `json:"cwd,omitempty"`
	Status     string   `json:"status,omitempty"`
	ExitCode   *int     `json:"exit_code,omitempty"` // nil if nothing ran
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

const (
	maxCommandBytes = 8 << 10
	maxFieldBytes   = 1 << 10
)

func (e Entry) shortened() Entry {
	e.Command = cut(e.Command, maxCommandBytes)
	for _, field := range []*string{
		&e.Backend, &e.Session, &e.Cwd, &e.Status, &e.Decision, &e.Reason, &e.Plugin, &e.SHA256, &e.Path, &e.Host,
	} {
		*field = cut(*field, maxFieldBytes)
	}
	return e
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := plaintext.CharacterStart(text, limit)
	return fmt.Sprintf("%s[... %d bytes cut]", text[:end], len(text)-end)
}
