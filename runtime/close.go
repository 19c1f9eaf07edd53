package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/shell"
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
	r := s.runtime
	ctx, p, end, err := r.beginWithPolicy(ctx)
	if err != nil {
		return err
	}
	defer end()
	sandboxes, err := s.sandboxesIn(p, scope)
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes {
		err = errors.Join(err, s.leave(ctx, p, sandbox.ID, scope.All))
	}
	if err != nil {
		return p.report(err)
	}
	return nil
}

// sandboxesIn returns those of the session's sandboxes that a scope means, or an error if none.
func (s *Session) sandboxesIn(p *policy, scope Scope) ([]store.Sandbox, error) {
	r := s.runtime
	if scope.All && scope.Backend+scope.Sandbox != "" || scope.Backend != "" && scope.Sandbox != "" {
		return nil, abi.Errorf(abi.Invalid, "a backend, a sandbox and all exclude each other").WithHint("give one of them")
	}
	all, err := r.store.Sandboxes()
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(sandbox store.Sandbox) bool { return !r.store.HasSession(sandbox.ID, s.id) })
	missing := fmt.Errorf("%q: %w", p.secrets.Redact(s.id), ErrNoSession)
	if len(all) == 0 {
		return nil, missing
	}
	if scope.All {
		return all, nil
	}

	id := scope.Sandbox
	if id == "" {
		// A backend that cannot be used now may still have the session, which the hint leads to.
		if t, err := p.choose(config.Call{Backend: scope.Backend}); err == nil && r.locate(t, s.id) == nil {
			id = t.record.ID
		}
	}
	if i := slices.IndexFunc(all, func(sandbox store.Sandbox) bool { return sandbox.ID == id }); i >= 0 {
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

// leave removes the session from one sandbox, and stops that if nobody else needs it.
func (s *Session) leave(ctx context.Context, p *policy, id string, forAll bool) error {
	r := s.runtime
	if removed, err := r.store.RemoveSession(id, s.id); !removed {
		return err
	}
	err := r.withSandbox(ctx, id, func(record store.Sandbox) error {
		if sessions, err := r.store.Sessions(id); err != nil || len(sessions) > 0 {
			return err
		}
		// A session has no record until its first command ends.
		release, free := r.store.Vacate(id)
		if !free {
			return nil
		}
		defer release()
		if !forAll && r.runsAnothersJob(ctx, p, record) {
			return r.killOwnJobs(ctx, p, record)
		}
		if err := r.retire(ctx, p, record, false); err != nil || record.Persistent {
			return err
		}
		return r.store.RemoveSandbox(id)
	})
	if err != nil {
		// The session stays listed, so that closing it can be tried again.
		return errors.Join(err, r.store.UpdateSession(context.WithoutCancel(ctx), id, s.id, func(session *store.Session) {
			session.ID = shell.Bytes(p.secrets.Redact(s.id))
		}))
	}
	return nil
}

// isAnothers reports whether another project started a job, in a sandbox that projects share.
func (w *jobWatch) isAnothers() bool {
	return w.sandbox.Workspace == "" && w.job.Workspace != "" && string(w.job.Workspace) != w.runtime.Workspace()
}

func (r *Runtime) runsAnothersJob(ctx context.Context, p *policy, record store.Sandbox) (runs bool) {
	_ = r.eachJobIn(p, record, func(w *jobWatch) error { // stopping the sandbox meets the same fault
		if w.isAnothers() {
			_ = w.poll(ctx) // one that cannot be asked after counts as it was last seen
			runs = runs || w.job.State == shell.JobRunning
		}
		return nil
	})
	return runs
}

func (r *Runtime) killOwnJobs(ctx context.Context, p *policy, record store.Sandbox) error {
	return r.eachJobIn(p, record, func(w *jobWatch) error {
		if w.isAnothers() {
			return nil
		}
		return w.kill(ctx)
	})
}

// StopSandbox stops a persistent sandbox in which nothing runs, as if it had lain idle. Its files
// and sessions stay. Any other sandbox is left as it is, since stopping that would lose work.
func (r *Runtime) StopSandbox(ctx context.Context, id string) error {
	ctx, p, end, err := r.beginWithPolicy(ctx)
	if err != nil {
		return err
	}
	defer end()
	if record, known, err := r.store.Sandbox(id); !known || record.ID != id || !record.Persistent {
		return err
	}
	err = r.withSandbox(ctx, id, func(record store.Sandbox) error {
		release, free := r.vacate(ctx, p, record)
		if !free {
			return nil
		}
		defer release()
		return r.retire(ctx, p, record, false)
	})
	if err != nil {
		return p.report(err)
	}
	return nil
}
