package runtime

import (
	"context"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// updateInPlace applies changed settings to a running sandbox, if its backend can.
// The caller holds the sandbox's lock.
func (r *Runtime) updateInPlace(ctx context.Context, t *target, stored store.Sandbox) (applied bool, err error) {
	updater, ok := t.backend.Backend.(backend.Updater)
	if !ok || !stored.Ready {
		return false, nil
	}
	// Until the outcome is recorded, the sandbox must pass for neither the old settings nor the new.
	stored.Fingerprint, stored.Transient = "", stored.Transient && t.plan.Transient
	if err := r.store.SaveSandbox(stored); err != nil {
		return false, err
	}
	applied, notices, err := updater.Update(ctx, t.sandbox)
	if err != nil || !applied {
		return false, err
	}
	stored.Fingerprint = t.record.Fingerprint
	t.adopt(stored)
	t.notices = append(t.notices, notices...)
	return true, r.store.SaveSandbox(stored)
}

// prepareForChange readies a sandbox to be created again with other settings, and keeps
// commands out of it until release is called. It refuses if that would cost files or work.
func (r *Runtime) prepareForChange(ctx context.Context, t *target, stored store.Sandbox) (release func(), err error) {
	if stored.Stopped {
		return func() {}, nil
	}
	release, free := r.vacate(ctx, t.policy, stored)
	if !free {
		return nil, abi.Errorf(abi.NotConfigured, "the sandbox's settings have changed, but a command or job still runs in it").
			WithHint("wait for it, end it with `hermbox jobs kill`, or change the settings back")
	}
	expired := r.hasLainIdle(t.policy, stored.ID, t.idleFor)
	switch {
	case t.carriesFiles():
		r.endWork(ctx, t, stored)
	case stored.Ready && !stored.Persistent && !expired:
		err = abi.Errorf(abi.NotConfigured, "the sandbox's settings have changed, and %s cannot apply them "+
			"without destroying its files", t.name).
			WithHint("change the settings back and copy out what you need; then run `hermbox sessions purge %s`", stored.ID)
	default:
		err = r.stopSandbox(ctx, t, stored)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// carriesFiles reports whether the backend's Create keeps a sandbox's files when its settings change.
func (t *target) carriesFiles() bool {
	_, ok := t.backend.Backend.(backend.Updater)
	return ok
}

func (r *Runtime) idleTime(id string) time.Duration { return time.Since(r.store.LastUsed(id)) }
