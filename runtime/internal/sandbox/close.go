package sandbox

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// CloseSession removes a session from one sandbox, and stops that if no other session needs it.
// With spareOthers, the sandbox is left running for the jobs of another project.
func (m *Manager) CloseSession(ctx context.Context, p *policy.Policy, id, session string, spareOthers bool) error {
	if err := m.Store.RevokeHosts(ctx, id, session); err != nil {
		return err
	}
	if removed, err := m.Store.RemoveSession(id, session); !removed {
		return err
	}
	err := m.withRecord(ctx, id, func(record store.Sandbox) error {
		return m.stopIfNoSessions(ctx, p, record, spareOthers)
	})
	if err == nil {
		return nil
	}
	// The session stays listed, so that closing it can be tried again.
	restoreErr := m.Store.UpdateSession(context.WithoutCancel(ctx), id, session, func(record *store.Session) {
		record.ID = shell.Bytes(p.Secrets.Mask(session))
	})
	return errors.Join(err, restoreErr)
}

func (m *Manager) stopIfNoSessions(
	ctx context.Context, p *policy.Policy, record store.Sandbox, spareOthers bool,
) error {
	if sessions, err := m.Store.Sessions(record.ID); err != nil || len(sessions) > 0 {
		return err
	}
	// A session has no record until its first command ends.
	release, free := m.Store.TryLockUnused(record.ID)
	if !free {
		return nil
	}
	defer release()
	if spareOthers && m.Jobs.AnyRunningForOthers(ctx, p, record) {
		return m.Jobs.KillOwn(ctx, p, record)
	}
	if err := m.stopOrDestroy(ctx, p, record); err != nil || record.Persistent {
		return err
	}
	return m.Store.RemoveSandbox(record.ID)
}
