package activity

import (
	"cmp"
	"slices"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// lastCommandBytes is how much of its last command a session is listed with.
const lastCommandBytes = 200

// refusedLifetime is how long a session is listed if all of its commands were refused. It cannot be closed.
const refusedLifetime = time.Hour

// A Session is one session in one sandbox, with what it is doing.
type Session struct {
	ID      string `json:"id"`
	Sandbox string `json:"sandbox"`
	Backend string `json:"backend"`
	// Workspace is that of its newest command, in a sandbox that projects share.
	Workspace string    `json:"workspace,omitempty"`
	Cwd       string    `json:"cwd"`
	LastUsed  time.Time `json:"last_used"`
	// New is true until one of its commands has run to an end. Until then it cannot be closed.
	New     bool   `json:"new,omitempty"`
	Running []Item `json:"running"`
	// Last is its last command that has ended, with the start of the text and nothing else that was logged.
	Last *Item `json:"last,omitempty"`
}

// A sessionKey has the session's id as the log does.
type sessionKey struct{ sandbox, id string }

// Sessions lists those that are running a command, and then the others, the most recently used first.
func (m *Monitor) Sessions() ([]Session, error) {
	p := m.policies.CurrentOrLast()
	running, entries, err := m.read()
	if err != nil {
		return nil, err
	}
	sessions, err := m.recordedSessions(p)
	if err != nil {
		return nil, err
	}
	list := newList(p)
	for i := range running {
		list.add(&running[i])
	}
	last, hasRun := map[sessionKey]*logfile.Entry{}, map[sessionKey]bool{}
	for entry := range entries {
		if list.join(entry) || entry.Kind != logfile.Command || entry.Sandbox == "" {
			continue
		}
		key := sessionKey{entry.Sandbox, entry.Session}
		if last[key] == nil {
			last[key] = entry
		}
		if entry.Status != "refused" {
			hasRun[key] = true
		}
	}
	for key, entry := range last {
		if sessions[key] == nil && !hasRun[key] && time.Since(entry.Time) < refusedLifetime {
			sessions[key] = newSession(newItem(list.mask, entry))
		}
		if s := sessions[key]; s != nil {
			s.Last = lastItem(list.mask, entry)
		}
	}
	for i, item := range list.finish() {
		key := sessionKey{running[i].Sandbox, running[i].Session}
		if sessions[key] == nil {
			sessions[key] = newSession(&item)
		}
		sessions[key].Running = append(sessions[key].Running, item)
	}
	all := sorted(sessions)
	for i, s := range all {
		all[i].Cwd = list.mask.in(s.Workspace).Mask(s.Cwd) // only now is a shared sandbox's project known
	}
	return all, nil
}

// newSession is for a session that has no record.
func newSession(item *Item) *Session {
	return &Session{
		ID: item.Session, Sandbox: item.Sandbox, Backend: item.Backend, LastUsed: item.Time, New: true,
		Running: []Item{},
	}
}

func sorted(sessions map[sessionKey]*Session) []Session {
	all := make([]Session, 0, len(sessions))
	for _, s := range sessions {
		if len(s.Running) > 0 {
			s.Workspace, s.LastUsed = cmp.Or(s.Workspace, s.Running[0].Workspace), s.Running[0].Time
		} else if s.Last != nil {
			s.Workspace = cmp.Or(s.Workspace, s.Last.Workspace)
		}
		all = append(all, *s)
	}
	slices.SortFunc(all, func(a, b Session) int {
		return cmp.Or(min(len(b.Running), 1)-min(len(a.Running), 1), b.LastUsed.Compare(a.LastUsed),
			cmp.Compare(a.ID, b.ID), cmp.Compare(a.Sandbox, b.Sandbox))
	})
	return all
}

func (m *Monitor) recordedSessions(p *policy.Policy) (map[sessionKey]*Session, error) {
	records, err := m.sandboxes.Store.Sandboxes()
	if err != nil {
		return nil, err
	}
	all := map[sessionKey]*Session{}
	for _, record := range records {
		sessions, err := m.sandboxes.Store.Sessions(record.ID)
		if err != nil {
			return nil, err
		}
		for _, session := range sessions {
			id := p.Secrets.Mask(string(session.ID))
			key := sessionKey{record.ID, p.MaskForStorage(id)}
			for all[key] != nil {
				key.id += "\x00" // two ids look the same once masked, and both must be listed
			}
			all[key] = &Session{
				ID: id, Sandbox: record.ID, Backend: record.Backend, Workspace: record.Workspace,
				Cwd: string(session.Shell.Dir), LastUsed: session.Used.UTC(), Running: []Item{},
			}
		}
	}
	return all, nil
}

func lastItem(mask masker, entry *logfile.Entry) *Item {
	item := newItem(mask, entry)
	command, cut := logfile.Shorten(item.Command, lastCommandBytes)
	item.Command, item.Cut = command, item.Cut+cut
	return item
}
