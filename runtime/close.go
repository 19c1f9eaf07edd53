package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// ErrNoSession is wrapped by the error for closing a session that does not exist.
var ErrNoSession = abi.Errorf(abi.Invalid, "there is no such session").WithHint("`hermbox sessions list` shows them")

// A Scope says in which sandboxes a session is closed. The zero value is the one that its next
// command would run in.
type Scope struct {
	// Backend stands in for terminal.backend.
	Backend string
	// Sandbox names one by its id.
	Sandbox string
	// All is every sandbox, on every backend and of every project.
	All bool
}

// Close is [Session.CloseIn] for every sandbox. It suits a session whose id is the caller's own.
func (s *Session) Close(ctx context.Context) error { return s.CloseIn(ctx, Scope{All: true}) }

// CloseIn forgets the session. A sandbox that it was the last to use is stopped, with all that
// runs in it, and destroyed unless it is persistent. Short of [Scope.All], a sandbox is left
// running for the jobs of another project.
func (s *Session) CloseIn(ctx context.Context, scope Scope) error {
	return s.runtime.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		records, err := s.sandboxesIn(p, scope)
		for _, record := range records {
			err = errors.Join(err, s.runtime.sandboxes.CloseSession(ctx, p, record.ID, s.id, !scope.All))
		}
		s.runtime.changes.NoteStop(ctx, p)
		return err
	})
}

// sandboxesIn returns those of the session's sandboxes that a scope means, or an error if none.
func (s *Session) sandboxesIn(p *policy.Policy, scope Scope) ([]store.Sandbox, error) {
	r := s.runtime
	if scope.All && scope.Backend+scope.Sandbox != "" || scope.Backend != "" && scope.Sandbox != "" {
		return nil, abi.Errorf(abi.Invalid, "a backend, a sandbox and all exclude each other").
			WithHint("give one of them")
	}
	all, err := r.sandboxes.Store.Sandboxes()
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(record store.Sandbox) bool {
		return !r.sandboxes.Store.HasSession(record.ID, s.id)
	})
	missing := fmt.Errorf("%q: %w", p.Secrets.Mask(s.id), ErrNoSession)
	if len(all) == 0 {
		return nil, missing
	}
	if scope.All {
		return all, nil
	}

	id := scope.Sandbox
	if id == "" {
		// A backend that cannot be used now may still have the session, which the hint leads to.
		if _, t, err := r.locate(p, config.Call{Backend: scope.Backend}, s.id, nil); err == nil {
			id = t.Record.ID
		}
	}
	if i := slices.IndexFunc(all, func(record store.Sandbox) bool { return record.ID == id }); i >= 0 {
		return all[i : i+1], nil
	}
	// A name that the user chose, and used once, needs no backend to go with it.
	inProject := all[0].Workspace == "" || all[0].Workspace == r.Workspace()
	if scope == (Scope{}) && s.id != DefaultSession && len(all) == 1 && inProject {
		return all, nil
	}
	elsewhere := abi.Errorf(abi.Invalid, "it is open only elsewhere, as in %s on %s", all[0].ID, all[0].Backend).
		WithHint("name its backend or its sandbox, or close all of that name")
	return nil, fmt.Errorf("%w, and here %w", elsewhere, missing)
}
