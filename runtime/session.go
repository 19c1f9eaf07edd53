package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// DefaultSession is the session that an empty id stands for.
const DefaultSession = "default"

// ErrNoSession is wrapped by the error for closing a session that does not exist.
var ErrNoSession = abi.Errorf(abi.Invalid, "there is no such session").WithHint("`hermbox sessions list` shows them")

// A Session keeps a directory, exported variables and functions from one command to
// the next, and from one process to the next. It has separate ones in each sandbox.
//
// Its commands may run side by side; each keeps the changes that it made.
type Session struct {
	runtime *Runtime
	id      string
}

// Session returns the session with the given id, which may be any string. It comes
// into being with its first command.
func (r *Runtime) Session(id string) *Session {
	return &Session{runtime: r, id: cmp.Or(id, DefaultSession)}
}

// SessionInfo describes a session in one sandbox.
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
	p := r.latest()
	sandboxes, err := r.store.Sandboxes()
	if err != nil {
		return nil, err
	}
	all := []SessionInfo{}
	for _, sandbox := range sandboxes {
		sessions, err := r.store.Sessions(sandbox.ID)
		if err != nil {
			return nil, err
		}
		for _, session := range sessions {
			all = append(all, SessionInfo{
				ID: p.secrets.Redact(string(session.ID)), Backend: sandbox.Backend, Sandbox: sandbox.ID, Workspace: sandbox.Workspace,
				Cwd: p.secrets.Redact(string(session.Shell.Dir)), LastUsed: session.Used.UTC(),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b SessionInfo) int { return b.LastUsed.Compare(a.LastUsed) })
	return all, nil
}

// Close forgets the session on every backend. A sandbox that it was the last to use
// is stopped, with all that runs in it, and destroyed unless it is persistent.
func (s *Session) Close(ctx context.Context) error {
	r := s.runtime
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	p, err := r.current()
	if err != nil {
		return err
	}
	sandboxes, err := r.store.Sandboxes()
	if err != nil {
		return err
	}

	found := false
	for _, sandbox := range sandboxes {
		removed, removeErr := r.store.RemoveSession(sandbox.ID, s.id)
		err = errors.Join(err, removeErr)
		if !removed {
			continue
		}
		found = true
		if releaseErr := r.withSandbox(ctx, sandbox.ID, func(record store.Sandbox) error {
			return r.releaseSandbox(ctx, p, record)
		}); releaseErr != nil {
			// The session stays listed, so that closing it can be tried again.
			err = errors.Join(err, releaseErr, r.store.UpdateSession(context.WithoutCancel(ctx), sandbox.ID, s.id, func(*store.Session) {}))
		}
	}
	if err != nil {
		return p.report(err)
	}
	if !found {
		return fmt.Errorf("%q: %w", p.secrets.Redact(s.id), ErrNoSession)
	}
	return nil
}

// releaseSandbox stops a sandbox if no session is left in it.
func (r *Runtime) releaseSandbox(ctx context.Context, p *policy, record store.Sandbox) error {
	if sessions, err := r.store.Sessions(record.ID); err != nil || len(sessions) > 0 {
		return err
	}
	// A session has no record until its first command ends.
	release, free := r.store.Vacate(record.ID)
	if !free {
		return nil
	}
	defer release()
	if err := r.retire(ctx, p, record, false); err != nil || record.Persistent {
		return err
	}
	return r.store.RemoveSandbox(record.ID)
}
