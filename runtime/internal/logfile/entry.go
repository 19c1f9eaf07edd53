package logfile

import (
	"fmt"
	"strings"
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
	File     = "file"     // a file tool changed the workspace
)

// An Entry is one line of the log. Each kind uses the fields that apply.
type Entry struct {
	Version int       `json:"v"`    // set by Append
	Time    time.Time `json:"time"` // set by Append if zero
	Kind    string    `json:"kind"`

	Origin
	Backend    string   `json:"backend,omitempty"`
	Session    string   `json:"session,omitempty"`
	Command    string   `json:"command,omitempty"`
	Cut        int      `json:"cut,omitempty"` // how many bytes are missing from Command, which then ends in a mark
	Cwd        string   `json:"cwd,omitempty"`
	Status     string   `json:"status,omitempty"`
	ExitCode   *int     `json:"exit_code,omitempty"` // nil if nothing ran
	DurationMS int64    `json:"duration_ms,omitempty"`
	Decision   string   `json:"decision,omitempty"`
	By         string   `json:"by,omitempty"` // who answered a question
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

	Job     string   `json:"job,omitempty"` // that a command started
	Changed *Changed `json:"changed,omitempty"`
	Undoes  int      `json:"undoes,omitempty"` // the change that an undo took back
}

// Masked returns the entry with mask applied to each text that a user or a command chose.
func (e Entry) Masked(mask func(string) string) Entry {
	maskEach := func(texts []string) (masked []string) {
		for _, text := range texts {
			masked = append(masked, mask(text))
		}
		return masked
	}
	for _, text := range []*string{&e.Backend, &e.Session, &e.Command, &e.Cwd, &e.Reason, &e.Path, &e.Host} {
		*text = mask(*text)
	}
	e.Rules = maskEach(e.Rules) // a refusal's rule has its host
	if e.Changed != nil {
		changed := *e.Changed
		changed.Paths = maskEach(changed.Paths)
		e.Changed = &changed
	}
	return e
}

// An Origin says whose work an entry is about. Older entries have none.
type Origin struct {
	// Call is the same for a command, the decisions on it, and the hosts that it used.
	Call      string `json:"call,omitempty"`
	Sandbox   string `json:"sandbox,omitempty"`
	Workspace string `json:"workspace,omitempty"`
}

// Changed names a change to the workspace, and a few of its Count paths.
type Changed struct {
	ID    int      `json:"id"`
	Paths []string `json:"paths"`
	Count int      `json:"count"`
}

const (
	// MaxCommandBytes is how much of a command is kept.
	MaxCommandBytes = 64 << 10
	maxFieldBytes   = 1 << 10
)

func (e Entry) shortened() Entry {
	command, cut := Shorten(e.Command, MaxCommandBytes)
	e.Cut += cut
	e.Command = command + cutMark(e.Cut)
	for _, field := range []*string{
		&e.Backend, &e.Session, &e.Cwd, &e.Status, &e.Decision, &e.By, &e.Reason, &e.Plugin, &e.SHA256, &e.Path,
		&e.Host,
	} {
		text, cut := Shorten(*field, maxFieldBytes)
		*field = text + cutMark(cut)
	}
	return e
}

// UnmarkedCommand returns the command without the mark that says how much was cut.
func (e Entry) UnmarkedCommand() string { return strings.TrimSuffix(e.Command, cutMark(e.Cut)) }

// Shorten returns the whole characters in the first limit bytes of text, and how many bytes follow them.
func Shorten(text string, limit int) (kept string, cut int) {
	if len(text) <= limit {
		return text, 0
	}
	end := plaintext.CharacterStart(text, limit)
	return text[:end], len(text) - end
}

func cutMark(cut int) string {
	if cut == 0 {
		return ""
	}
	return fmt.Sprintf("[... %d bytes cut]", cut)
}
