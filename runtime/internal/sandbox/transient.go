package sandbox

import (
	"context"
	"errors"
	"sync"

	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// transientSandboxes are those that end with their processes and that this process has used,
// each with the function that unlocks it.
type transientSandboxes struct {
	mu     sync.Mutex
	unlock map[string]func()
}

// holdTransient keeps a transient sandbox until the manager is closed.
func (m *Manager) holdTransient(ctx context.Context, t Target) error {
	held, id := &m.transient, t.Record.ID
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.unlock[id] != nil {
		return nil
	}
	// A process that was killed may have left it running.
	if err := m.stopIfUnowned(ctx, t.Policy, id); err != nil {
		return err
	}
	unlock, err := m.Store.LockOwner(ctx, id)
	if err != nil {
		return err
	}
	if held.unlock == nil {
		held.unlock = map[string]func(){}
	}
	held.unlock[id] = unlock
	return nil
}

// HoldsTransient reports whether this process has used a sandbox that ends with it.
func (m *Manager) HoldsTransient() bool {
	m.transient.mu.Lock()
	defer m.transient.mu.Unlock()
	return len(m.transient.unlock) > 0
}

// releaseTransient stops the transient sandboxes that no other process holds.
func (m *Manager) releaseTransient(p *policy.Policy) (err error) {
	held := &m.transient
	held.mu.Lock()
	defer held.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	for id, unlock := range held.unlock {
		unlock()
		err = errors.Join(err, m.stopIfUnowned(ctx, p, id))
	}
	clear(held.unlock)
	return err
}

// stopIfUnowned leaves a sandbox with a running job to a later process, or to the sweep.
func (m *Manager) stopIfUnowned(ctx context.Context, p *policy.Policy, id string) error {
	if _, known, err := m.Store.Sandbox(id); !known {
		return err
	}
	unlock, free := m.Store.TryLockUnowned(id)
	if !free {
		return nil
	}
	defer unlock()
	return m.withRecord(ctx, id, func(record store.Sandbox) error {
		if !record.Transient {
			return nil // it has work from before the setting
		}
		return m.stopIfNothingRuns(ctx, p, record)
	})
}
