package sandbox

import (
	"context"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Trial calls run for a diagnostic's command, and leaves the profile's sandboxes and sessions as
// they are. It uses a sandbox that runs with today's settings, or else one of its own.
func (m *Manager) Trial(ctx context.Context, t Target, notices *notice.List, run func(*Lease) error) error {
	t.Spec.Trial = true
	if ran, err := m.trialInRunning(ctx, t, notices, run); ran {
		return err
	}

	// It is recorded as not persistent, so that a sweep destroys it if this process is killed.
	// The same settings give the same ID, so that failed attempts do not pile up.
	t.Record.Persistent = false
	t.Record.Identity = digest(
		"trial", t.Spec.Profile.ID(), t.Name, t.Record.Place, t.Record.Fingerprint, t.Record.Workspace)
	own, err := m.withID(t, "hermbox-"+t.Record.Identity).withAccess(notices)
	if err != nil {
		return err
	}
	defer func() {
		if err := m.removeTrial(context.WithoutCancel(ctx), own); err != nil {
			notices.Addf("the test's own sandbox was not removed: %v", err)
		}
	}()
	l := &Lease{Notices: notices, manager: m, target: own, forCommand: true}
	if err := l.acquire(ctx); err != nil {
		return err
	}
	defer l.Release()
	return run(l)
}

// trialInRunning reports false if the trial needs a sandbox of its own.
func (m *Manager) trialInRunning(
	ctx context.Context, t Target, notices *notice.List, run func(*Lease) error,
) (done bool, _ error) {
	if _, known, err := m.Store.Sandbox(t.Record.ID); !known {
		return err != nil, err
	}
	release, err := m.Store.LockUseUntimed(ctx, t.Record.ID)
	if err != nil {
		return true, err
	}
	l := &Lease{Notices: notices, manager: m, target: t, forCommand: true, release: release}
	defer l.Release()
	if ready, err := l.attach(); !ready {
		return err != nil, err
	}
	err = run(l)
	return !IsGone(err), err
}

func (m *Manager) removeTrial(ctx context.Context, t Target) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return m.withRecord(ctx, t.Record.ID, func(record store.Sandbox) error {
		release, free := m.Store.TryLockUnused(record.ID)
		if !free {
			return nil // another diagnostic uses it, and will remove it
		}
		defer release()
		err := m.destroy(ctx, t.Policy, record)
		if err == nil {
			return m.Store.RemoveSandbox(record.ID)
		}
		if record.Generation == "" {
			return nil // the failure to create it has been reported, and a sweep tries again
		}
		return err
	})
}
