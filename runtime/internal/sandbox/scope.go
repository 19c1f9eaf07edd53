package sandbox

import (
	"fmt"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// DefaultSession is the session of a caller that names none.
const DefaultSession = "default"

// ErrNoSession is wrapped by the error for a session that does not exist.
var ErrNoSession = abi.Errorf(abi.Invalid, "there is no such session").WithHint("`hermbox sessions list` shows them")

// A Scope picks among a session's sandboxes.
type Scope struct {
	// Backend stands in for terminal.backend.
	Backend string
	// Sandbox names one by its id.
	Sandbox string
	// All is every sandbox, on every backend and of every project.
	All bool
	// Workspace stands in for the launch directory's project.
	Workspace string
}

// SandboxesIn returns those of a session's sandboxes that a scope means, or an error if none. next
// finds where its next command would run.
func (m *Manager) SandboxesIn(
	p *policy.Policy, session string, scope Scope, next func() (Target, error),
) ([]store.Sandbox, error) {
	if scope.All && scope.Backend+scope.Sandbox != "" || scope.Backend != "" && scope.Sandbox != "" {
		return nil, abi.Errorf(abi.Invalid, "a backend, a sandbox and all exclude each other").
			WithHint("give one of them")
	}
	all, err := m.Store.Sandboxes()
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(record store.Sandbox) bool {
		return !m.Store.HasSession(record.ID, session)
	})
	missing := fmt.Errorf("%q: %w", p.Secrets.Mask(session), ErrNoSession)
	if len(all) == 0 {
		return nil, missing
	}
	if scope.All {
		return all, nil
	}

	id := scope.Sandbox
	if id == "" {
		// A backend that cannot be used now may still have the session, which the hint leads to.
		if t, err := next(); err == nil {
			id = t.Record.ID
		}
	}
	if i := slices.IndexFunc(all, func(record store.Sandbox) bool { return record.ID == id }); i >= 0 {
		return all[i : i+1], nil
	}
	// A name that the user chose, and used once, needs no backend to go with it.
	inProject := all[0].Workspace == "" || all[0].Workspace == p.Dirs.Workspace()
	if scope == (Scope{}) && session != DefaultSession && len(all) == 1 && inProject {
		return all, nil
	}
	elsewhere := abi.Errorf(abi.Invalid, "it is open only elsewhere, as in %s on %s", all[0].ID, all[0].Backend).
		WithHint("name its backend or its sandbox, or close all of that name")
	return nil, fmt.Errorf("%w, and here %w", elsewhere, missing)
}
