package runtime

import (
	"context"
	"errors"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// runTrial runs a diagnostic's command, and leaves the profile's sandboxes and sessions as
// they are. It uses a sandbox that runs with today's settings, or else one of its own.
func (e *execution) runTrial(ctx context.Context) error {
	r, t := e.runtime, e.target
	t.sandbox.Trial = true
	fresh := t.record
	if ran, err := e.tryInRunningSandbox(ctx); ran {
		return err
	}

	// It is recorded as not persistent, so that a sweep destroys it if this process is killed.
	t.record, t.sandbox.State = fresh, ""
	// The same settings give the same ID, so that failed attempts do not pile up.
	t.record.Persistent = false
	t.record.Identity = digest("trial", t.sandbox.Profile.ID(), t.name, fresh.Place, fresh.Fingerprint, fresh.Workspace)
	r.setID(t, "hermbox-"+t.record.Identity)
	if t.confined {
		if err := r.confine(t); err != nil {
			return err
		}
	}
	defer e.removeTrialSandbox(context.WithoutCancel(ctx))
	release, err := r.occupySandbox(ctx, t)
	if err != nil {
		return err
	}
	defer release()
	return e.runTrialShell(ctx)
}

func (e *execution) tryInRunningSandbox(ctx context.Context) (ran bool, _ error) {
	r, t := e.runtime, e.target
	if _, known, err := r.store.Sandbox(t.record.ID); !known {
		return err != nil, err
	}
	release, err := r.store.Visit(ctx, t.record.ID)
	if err != nil {
		return true, err
	}
	defer release()
	stored, _, err := r.store.Sandbox(t.record.ID)
	if err != nil || !stored.Ready || stored.Fingerprint != t.record.Fingerprint {
		return err != nil, err
	}
	t.adopt(stored)
	err = e.runTrialShell(ctx)
	return !isGone(err), err
}

func (e *execution) runTrialShell(ctx context.Context) error {
	start := e.startDir("")
	e.dir = start.dir
	_, err := e.runShell(ctx, start.dir, shell.State{})
	if gone, ok := errors.AsType[*shell.DirGoneError](err); ok && start.from != "" {
		return abi.Errorf(abi.Invalid, "%v", gone).WithHint("it comes from %s; create it or choose another", start.from)
	}
	return err
}

func (e *execution) removeTrialSandbox(ctx context.Context) {
	r, t := e.runtime, e.target
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	err := r.withSandbox(ctx, t.record.ID, func(record store.Sandbox) error {
		release, free := r.store.Vacate(record.ID)
		if !free {
			return nil // another diagnostic uses it, and will remove it
		}
		defer release()
		err := r.retire(ctx, t.policy, record, true)
		if err == nil {
			return r.store.RemoveSandbox(record.ID)
		}
		if record.Life == "" {
			return nil // the failure to create it has been reported, and a sweep tries again
		}
		return err
	})
	if err != nil {
		t.notices = append(t.notices, "the test's own sandbox was not removed: "+err.Error())
	}
}
