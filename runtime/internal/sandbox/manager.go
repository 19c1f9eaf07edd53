// Package sandbox decides which sandbox a call runs in, and looks after that sandbox's life.
//
// [Manager.Locate] gives a [Target], which says where commands go and creates nothing.
// [Manager.Use] gives a [Lease], which runs shells and keeps the sandbox from being stopped.
// Sandboxes are stopped when their last session closes, or when a sweep finds them idle.
//
// Each record names its profile's path, which tells a moved profile from a copy. If the old path still has a
// profile with the same salt, this is a copy, and its records are foreign for good. Otherwise they are claimed.
//
// A remote sandbox's login shell is read once for each start, and is not interactive. Its variables are stored in
// the profile, so those that look like secrets are left out. If it exits or takes over ten seconds, commands run
// without them. hermbox's own scripts never get them.
package sandbox

import (
	"context"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Jobs is what a [Manager] needs to know of the jobs in a sandbox. The manager holds the
// sandbox's lock during each call.
type Jobs interface {
	// AnyRunning reports whether a job is seen to run.
	AnyRunning(context.Context, *policy.Policy, store.Sandbox) bool
	// EndAll ends the jobs and saves their logs, as far as it can.
	EndAll(context.Context, *policy.Policy, store.Sandbox)
	// AnyRunningForOthers reports whether a job that another project started is running.
	AnyRunningForOthers(context.Context, *policy.Policy, store.Sandbox) bool
	// KillOwn ends the jobs that no other project started.
	KillOwn(context.Context, *policy.Policy, store.Sandbox) error
}

// A Manager looks after one profile's sandboxes. It is safe for concurrent use.
type Manager struct {
	Store store.Store
	// Jobs must be set before the manager is used.
	Jobs Jobs

	policies *policy.Loader
	dirs     policy.Dirs
	shell    shell.Runner

	used       sync.Map // has the ID of each sandbox that this process has used
	transient  transientSandboxes
	userSetups userSetups

	startSweeper sync.Once
	sweeper      sync.WaitGroup
	closed       context.Context
	close        context.CancelFunc
}

// NewManager returns the manager for the loader's profile. It starts nothing.
func NewManager(policies *policy.Loader) *Manager {
	p := policies.Last()
	m := &Manager{Store: store.Store(p.Dirs.State("sandboxes")), policies: policies, dirs: p.Dirs}
	m.userSetups.granted = m.GrantedHosts
	m.closed, m.close = context.WithCancel(context.Background())
	policies.BeforeUnload = m.dropRunners
	if err := m.claimSandboxes(p); err != nil {
		// Until a later process succeeds, another profile's sandboxes are listed but refused.
		p.Debug("deciding whose the sandboxes are: " + err.Error())
	}
	return m
}

// Close waits for a sweep that is under way, and stops the sandboxes that end with their
// process. No lease may be held.
func (m *Manager) Close() error {
	m.close()
	m.sweeper.Wait()
	p := m.policies.Last()
	err := m.releaseTransient(p)
	m.shell.Close()
	return p.Report(err)
}

// dropRunners ends a plugin's runners, which would go on carrying commands through its old module.
func (m *Manager) dropRunners(backend string) {
	records, _ := m.Store.Sandboxes() // no command can use one whose record is unreadable
	for _, record := range records {
		if record.Backend == backend {
			m.shell.Drop(record.ID + " ")
		}
	}
}

// withRecord calls f with a sandbox's latest record, under its lock.
func (m *Manager) withRecord(ctx context.Context, id string, f func(store.Sandbox) error) error {
	unlock, err := m.Store.LockSandbox(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	record, known, err := m.Store.Sandbox(id)
	if err != nil {
		return err
	}
	if !known {
		return m.Store.RemoveSandbox(id) // another process was quicker; this is only the lock
	}
	return f(record)
}

// IsGone reports whether a backend said that its sandbox no longer exists.
func IsGone(err error) bool { return hasKind(err, abi.SandboxGone) }

// hasKind is for errors from a backend. A plugin's come over the wire, with no cause but their kind.
func hasKind(err error, kind abi.Kind) bool { return err != nil && abi.AsError(err).Kind == kind }
