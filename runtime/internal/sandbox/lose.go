package sandbox

import (
	"context"

	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Lose has the backend destroy a sandbox and leaves its record as it is, as when a service deletes one.
func (m *Manager) Lose(ctx context.Context, p *policy.Policy, id string) error {
	return m.withRecord(ctx, id, func(record store.Sandbox) error {
		t, err := m.targetForRecord(p, record)
		if err != nil {
			return err
		}
		t.Spec.Persistent = false
		m.shell.Drop(id)
		return t.Backend.Cleanup(ctx, t.Spec)
	})
}
