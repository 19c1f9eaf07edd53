package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// StopIfUnused stops a persistent sandbox in which nothing runs. It leaves any other as it is.
func (m *Manager) StopIfUnused(ctx context.Context, p *policy.Policy, id string) error {
	if record, known, err := m.Store.Sandbox(id); !known || record.ID != id || !record.Persistent {
		return err
	}
	return m.withRecord(ctx, id, func(record store.Sandbox) error { return m.stopIfNothingRuns(ctx, p, record) })
}

// Remove destroys a sandbox with all that it has. With forget, its record goes even after an error.
func (m *Manager) Remove(ctx context.Context, p *policy.Policy, id string, forget bool) error {
	_, known, err := m.Store.Sandbox(filepath.Base(id))
	if err != nil {
		return err
	}
	if !known || id != filepath.Base(id) {
		return abi.Errorf(abi.Invalid, "there is no sandbox %q", id).WithHint("`hermbox sessions list` shows them")
	}
	return m.withRecord(ctx, id, func(record store.Sandbox) error {
		err := m.destroy(ctx, p, record)
		if err == nil || forget {
			err = errors.Join(err, m.Store.RemoveSandbox(id))
		}
		return err
	})
}

// The callers of the functions below hold the sandbox's lock.

// lockIfNothingRuns keeps new commands out of a sandbox, provided that no command or job runs in it.
func (m *Manager) lockIfNothingRuns(
	ctx context.Context, p *policy.Policy, record store.Sandbox,
) (release func(), free bool) {
	release, free = m.Store.TryLockUnused(record.ID)
	if !free {
		return nil, false
	}
	if m.Jobs.AnyRunning(ctx, p, record) {
		release()
		return nil, false
	}
	return release, true
}

func (m *Manager) stopIfNothingRuns(ctx context.Context, p *policy.Policy, record store.Sandbox) error {
	release, free := m.lockIfNothingRuns(ctx, p, record)
	if !free {
		return nil
	}
	defer release()
	return m.stopOrDestroy(ctx, p, record)
}

// stopOrDestroy stops a recorded sandbox that is persistent, and destroys any other.
func (m *Manager) stopOrDestroy(ctx context.Context, p *policy.Policy, record store.Sandbox) error {
	if record.Stopped {
		return nil
	}
	t, err := m.targetForRecord(p, record)
	if err != nil {
		return err
	}
	return m.stop(ctx, t, record)
}

// destroy destroys a recorded sandbox, persistent or not.
func (m *Manager) destroy(ctx context.Context, p *policy.Policy, record store.Sandbox) error {
	if record.Stopped && !record.Persistent {
		return nil
	}
	t, err := m.targetForRecord(p, record)
	if err != nil {
		return err
	}
	t.Spec.Persistent = false
	return m.stop(ctx, t, record)
}

// stop has the backend clean up, which destroys the sandbox unless t's is persistent. The record
// and the sessions stay.
func (m *Manager) stop(ctx context.Context, t Target, record store.Sandbox) error {
	m.endWork(ctx, t.Policy, record)
	if err := t.Backend.Cleanup(ctx, t.Spec); err != nil {
		return fmt.Errorf("cleaning up the sandbox %s: %w", record.ID, err)
	}
	record.Ready, record.Stopped = false, true
	_, temp := jailDirs(t.Spec.Dir)
	err := statefile.RemoveAll(temp)
	if !t.Spec.Persistent {
		record.State = ""
		err = m.Store.RemoveFiles(record.ID)
	}
	return errors.Join(err, m.Store.SaveSandbox(record))
}

// endWork ends a sandbox's jobs and runners. On a backend with nothing to stop, nothing else would.
func (m *Manager) endWork(ctx context.Context, p *policy.Policy, record store.Sandbox) {
	m.Jobs.EndAll(ctx, p, record)
	m.shell.Drop(record.ID)
}
