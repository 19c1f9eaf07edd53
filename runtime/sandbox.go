package runtime

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// useSandbox makes the target's sandbox ready, unless this process or another has, and
// keeps it from being stopped until release is called.
func (r *Runtime) useSandbox(ctx context.Context, t *target) (release func(), err error) {
	if t.plan.Transient {
		if err := r.hold(ctx, t); err != nil {
			return nil, err
		}
	}
	for {
		if release, err = r.store.Occupy(ctx, t.record.ID); err != nil {
			return nil, err
		}
		stored, _, err := r.store.Sandbox(t.record.ID)
		if err == nil && stored.Ready && stored.Fingerprint == t.record.Fingerprint {
			t.adopt(stored)
			if err = t.makePrivateDirs(); err == nil {
				r.startSweeping()
				return release, nil
			}
		}
		release()
		if err == nil {
			err = r.createSandbox(ctx, t, "")
		}
		if err != nil {
			return nil, err
		}
	}
}

func (t *target) adopt(stored store.Sandbox) { t.record, t.sandbox.State = stored, stored.State }

func (t *target) makePrivateDirs() error {
	if !t.confined {
		return nil
	}
	home, temp := privateDirs(t.sandbox)
	return errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(temp, 0o700))
}

// createSandbox creates the sandbox, or replaces one whose settings have changed or
// whose life proved to have ended.
func (r *Runtime) createSandbox(ctx context.Context, t *target, endedLife string) error {
	unlock, err := r.store.LockSandbox(ctx, t.record.ID)
	if err != nil {
		return err
	}
	defer unlock()
	stored, known, err := r.store.Sandbox(t.record.ID)
	if err != nil {
		return err
	}
	record := t.record
	record.Ready, record.Life, record.State = false, stored.Life, stored.State
	t.sandbox.State = stored.State

	switch changed := stored.Life != "" && stored.Fingerprint != record.Fingerprint; {
	case stored.Ready && stored.Life == endedLife:
		t.recreated = true
		t.notices = append(t.notices, "the sandbox had vanished and was created again; what ran or was stored in it may be lost")
	case stored.Ready && !changed:
		t.adopt(stored) // another call was quicker
		return nil
	case changed:
		if err := r.stopForChange(ctx, t, stored); err != nil {
			return err
		}
		t.recreated = true
		t.notices = append(t.notices, "the sandbox's settings have changed, so it was created again; only its persistent files are kept")
	case stored.Life != "" && !stored.Persistent:
		t.recreated = true
		t.notices = append(t.notices, "the sandbox was removed while idle and is a new one; set terminal.container_persistent to keep files")
	}

	record.Stopped = false
	if err := r.store.SaveSandbox(record); err != nil {
		return err
	}
	t.notices = append(t.notices, t.withheldFromProgram()...)
	created, err := t.backend.Create(ctx, t.sandbox)
	if err != nil {
		// Part of it may exist. If this fails too, the record stays for a sweep to try again.
		stopErr := r.stopSandbox(context.WithoutCancel(ctx), t, record)
		// A backend that lacks its credential has made nothing, and could never say so.
		if !known && isNotConfigured(err) && isNotConfigured(stopErr) {
			_ = r.store.ForgetSandbox(record.ID) // failing that, `sessions purge --forget` can
		}
		return err
	}
	record.Ready, record.Life, record.State, record.Home = true, rand.Text(), created.State, created.Home
	t.adopt(record)
	t.notices = append(t.notices, created.Notices...)
	return r.store.SaveSandbox(record)
}

func isNotConfigured(err error) bool { return err != nil && abi.AsError(err).Kind == abi.NotConfigured }

func (r *Runtime) stopForChange(ctx context.Context, t *target, stored store.Sandbox) error {
	if stored.Stopped {
		return nil
	}
	release, free := r.vacate(ctx, t.policy, stored)
	if !free {
		return abi.Errorf(abi.NotConfigured, "the sandbox's settings have changed, but a command or job still runs in it").
			WithHint("wait for it, end it with `hermbox jobs kill`, or change the settings back")
	}
	defer release()
	return r.stopSandbox(ctx, t, stored)
}

// vacate keeps new commands out of a sandbox, provided that nothing runs in it.
func (r *Runtime) vacate(ctx context.Context, p *policy, record store.Sandbox) (release func(), free bool) {
	if release, free = r.store.Vacate(record.ID); free && r.jobRuns(ctx, p, record) {
		release()
		return nil, false
	}
	return release, free
}

// stopSandbox stops a sandbox, or destroys one that is not persistent, and keeps its
// record and sessions. The caller holds its lock.
func (r *Runtime) stopSandbox(ctx context.Context, t *target, record store.Sandbox) error {
	sandbox := t.sandbox
	r.settleJobs(ctx, t.policy, record)
	r.shell.Drop(record.ID)
	if err := t.backend.Cleanup(ctx, sandbox); err != nil {
		return fmt.Errorf("cleaning up the sandbox %s: %w", record.ID, err)
	}
	record.Ready, record.Stopped = false, true
	_, temp := privateDirs(sandbox)
	err := statefile.RemoveAll(temp)
	if !sandbox.Persistent {
		record.State = ""
		err = r.store.RemoveFiles(record.ID)
	}
	return errors.Join(err, r.store.SaveSandbox(record))
}

// reach returns what is needed to call a recorded sandbox's backend.
func (r *Runtime) reach(p *policy, record store.Sandbox) (*target, error) {
	t := &target{policy: p, name: record.Backend}
	if err := t.find(); err != nil {
		return nil, err
	}
	if err := r.plan(t, record.Workspace); err != nil {
		return nil, err
	}
	// Today's credentials are for today's place, and must not be sent to another.
	if digest(t.plan.Place) != record.Place {
		return nil, abi.Errorf(abi.NotConfigured, "the sandbox %s was made at another address than %s now has", record.ID, t.name).
			WithHint("configure that address again, or drop the record with `hermbox sessions purge --forget`")
	}
	t.sandbox.ID, t.sandbox.Dir, t.sandbox.Persistent = record.ID, r.store.Dir(record.ID), record.Persistent
	t.adopt(record)
	return t, nil
}

// withSandbox calls f with a sandbox's latest record, under its lock.
func (r *Runtime) withSandbox(ctx context.Context, id string, f func(store.Sandbox) error) error {
	unlock, err := r.store.LockSandbox(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	record, ok, err := r.store.Sandbox(id)
	if err == nil && !ok {
		return r.store.RemoveSandbox(id) // another process was quicker; this is only the lock
	} else if err != nil {
		return err
	}
	return f(record)
}

// retire stops a sandbox; destroy removes a persistent one too. The caller holds its lock.
func (r *Runtime) retire(ctx context.Context, p *policy, record store.Sandbox, destroy bool) error {
	if record.Stopped && (!destroy || !record.Persistent) {
		return nil
	}
	t, err := r.reach(p, record)
	if err != nil {
		return err
	}
	t.sandbox.Persistent = record.Persistent && !destroy
	return r.stopSandbox(ctx, t, record)
}
