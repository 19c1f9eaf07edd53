package runtime

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// ErrNoSession is wrapped by the error for closing a session that does not exist.
var ErrNoSession = sandbox.ErrNoSession

// A Scope says in which sandboxes a session is closed: on a Backend, in one Sandbox, or in All. The zero
// value is the one that its next command would run in.
type Scope = sandbox.Scope

// Close is [Session.CloseIn] for every sandbox. It suits a session whose id is the caller's own.
func (s *Session) Close(ctx context.Context) error { return s.CloseIn(ctx, Scope{All: true}) }

// CloseIn forgets the session. A sandbox that it was the last to use is stopped, with all that
// runs in it, and destroyed unless it is persistent. Short of [Scope.All], a sandbox is left
// running for the jobs of another project.
func (s *Session) CloseIn(ctx context.Context, scope Scope) error {
	return s.runtime.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		p = p.InProject(scope.Workspace)
		records, err := s.runtime.sandboxes.SandboxesIn(p, s.id, scope, func() (sandbox.Target, error) {
			_, t, err := s.runtime.locate(p, config.Call{Backend: scope.Backend}, s.id, nil)
			return t, err
		})
		for _, record := range records {
			err = errors.Join(err, s.runtime.sandboxes.CloseSession(ctx, p, record.ID, s.id, !scope.All))
		}
		s.runtime.changes.NoteStop(ctx, p)
		return err
	})
}
