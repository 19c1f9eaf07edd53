package runtime

import (
	"cmp"
	"slices"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// DefaultSession is the session that an empty id stands for.
const DefaultSession = sandbox.DefaultSession

// A Session keeps a directory, variables, functions and aliases from one command to
// the next, and from one process to the next. It has separate ones in each record.
//
// Its commands may run side by side; each keeps the changes that it made.
type Session struct {
	runtime *Runtime
	id      string
	agent   string
}

// Session returns the session with the given id, which may be any string. It comes
// into being with its first command.
func (r *Runtime) Session(id string) *Session {
	return &Session{runtime: r, id: cmp.Or(id, DefaultSession)}
}

// SessionInfo describes a session in one record.
type SessionInfo struct {
	ID        string    `json:"id"`
	Backend   string    `json:"backend"`
	Sandbox   string    `json:"sandbox"`
	Workspace string    `json:"workspace,omitempty"`
	Cwd       string    `json:"cwd"`
	LastUsed  time.Time `json:"last_used"`
}

// Sessions lists the profile's sessions, the most recently used first.
func (r *Runtime) Sessions() ([]SessionInfo, error) {
	p := r.policies.CurrentOrLast()
	records, err := r.sandboxes.Store.Sandboxes()
	if err != nil {
		return nil, err
	}
	all := []SessionInfo{}
	for _, record := range records {
		sessions, err := r.sandboxes.Store.Sessions(record.ID)
		if err != nil {
			return nil, err
		}
		for _, session := range sessions {
			all = append(all, SessionInfo{
				ID:      p.Secrets.Mask(string(session.ID)),
				Backend: record.Backend, Sandbox: record.ID, Workspace: record.Workspace,
				Cwd: p.Secrets.Mask(string(session.Shell.Dir)), LastUsed: session.Used.UTC(),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b SessionInfo) int { return b.LastUsed.Compare(a.LastUsed) })
	return all, nil
}
