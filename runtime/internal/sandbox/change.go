package sandbox

import (
	"context"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// updateInPlace applies changed settings to a running sandbox, if its backend can, and returns the
// new record. The caller holds the sandbox's lock.
func (m *Manager) updateInPlace(
	ctx context.Context, t Target, record store.Sandbox, notices *notice.List,
) (_ store.Sandbox, applied bool, _ error) {
	updater, ok := t.Backend.Backend.(backend.Updater)
	if !ok || !record.Ready {
		return record, false, nil
	}
	// Until the outcome is recorded, the sandbox must pass for neither the old settings nor the new.
	record.Fingerprint, record.Transient = "", record.Transient && t.Plan.Transient
	if err := m.Store.SaveSandbox(record); err != nil {
		return record, false, err
	}
	applied, backendNotices, err := updater.Update(ctx, t.Spec)
	if err != nil || !applied {
		return record, false, err
	}
	notices.Add(backendNotices...)
	record.Fingerprint = t.Record.Fingerprint
	return record, true, m.Store.SaveSandbox(record)
}

// prepareForChange readies a sandbox to be created again with other settings, and keeps
// commands out of it until release is called. It refuses if that would cost files or work.
func (m *Manager) prepareForChange(
	ctx context.Context, t Target, stored store.Sandbox, idleFor time.Duration,
) (release func(), err error) {
	if stored.Stopped {
		return func() {}, nil
	}
	release, free := m.lockIfNothingRuns(ctx, t.Policy, stored)
	if !free {
		return nil, abi.Errorf(abi.NotConfigured,
			"the sandbox's settings have changed, but a command or job still runs in it").
			WithHint("wait for it, end it with `hermbox jobs kill`, or change the settings back; " +
				"`hermbox forward` counts as a command")
	}
	switch {
	case t.carriesFiles():
		m.endWork(ctx, t.Policy, stored)
	case stored.Ready && !stored.Persistent && !m.isPastIdleLimit(t.Policy, stored, idleFor):
		err = abi.Errorf(abi.NotConfigured,
			"the sandbox's settings have changed, and %s cannot apply them without destroying its files", t.Name).
			WithHint("change the settings back and copy out what you need; then run `hermbox sessions purge %s`",
				stored.ID)
	default:
		err = m.stop(ctx, t, stored)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// carriesFiles reports whether the backend's Create keeps a sandbox's files when its settings change.
func (t Target) carriesFiles() bool {
	_, ok := t.Backend.Backend.(backend.Updater)
	return ok
}
