package runtime

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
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
	if release, err = r.occupySandbox(ctx, t); err == nil {
		r.used.Store(t.record.ID, true)
		r.startSweeping()
	}
	return release, err
}

func (r *Runtime) occupySandbox(ctx context.Context, t *target) (release func(), err error) {
	t.idleFor = r.idleTime(t.record.ID)
	for {
		if release, err = r.store.Occupy(ctx, t.record.ID); err != nil {
			return nil, err
		}
		stored, _, err := r.store.Sandbox(t.record.ID)
		if err == nil && stored.Ready && stored.Fingerprint == t.record.Fingerprint {
			t.adopt(stored)
			if err = t.makePrivateDirs(); err == nil {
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
	t.sandbox.State = stored.State
	vanished := stored.Ready && stored.Life == endedLife
	changed := !vanished && stored.Life != "" && stored.Fingerprint != t.record.Fingerprint
	if stored.Ready && !vanished && !changed {
		t.adopt(stored) // another call was quicker
		return nil
	}
	if changed {
		applied, err := r.updateInPlace(ctx, t, stored)
		if isGone(err) {
			vanished, changed = true, false
		} else if applied || err != nil {
			return err
		}
	}
	if changed {
		release, err := r.prepareForChange(ctx, t, stored)
		if err != nil {
			return err
		}
		defer release()
	}
	if !known && !t.sandbox.Trial {
		t.notices = append(t.notices, r.whyNew(t)...)
	}
	created, err := r.callCreate(ctx, t, stored, known, vanished)
	if err != nil {
		return err
	}
	before := len(t.notices)
	t.noteLosses(stored, vanished, changed)
	t.notices = append(t.notices, created.Notices...)
	if !t.hasResult && stored.Life != "" {
		t.saveUntold(t.notices[before:])
	}
	return nil
}

// callCreate records the sandbox before and after the backend's Create.
func (r *Runtime) callCreate(ctx context.Context, t *target, stored store.Sandbox, known, vanished bool) (abi.Created, error) {
	record := t.record
	record.Ready, record.Stopped, record.Life, record.State = false, false, stored.Life, stored.State
	record.Transient = t.plan.Transient && (stored.Transient || stored.Stopped || stored.Life == "")
	if known {
		record.Place, record.OtherPlaces = stored.Place, stored.OtherPlaces
	}
	if err := r.store.AddWritableDirs(ctx, t.writableDirs()); err != nil {
		return abi.Created{}, err
	}
	if err := r.store.SaveSandbox(record); err != nil {
		return abi.Created{}, err
	}
	t.notices = append(t.notices, t.withheldFromProgram()...)
	created, err := t.backend.Create(ctx, t.sandbox)
	if err == nil {
		record.Transient = record.Transient || t.plan.Transient && vanished && created.State != stored.State
		record.Ready, record.Life, record.State, record.Home = true, rand.Text(), created.State, created.Home
		t.adopt(record)
		return created, r.store.SaveSandbox(record)
	}
	if stored.Life != "" && !stored.Stopped && (t.carriesFiles() || !stored.Persistent) {
		return created, err // it may hold files that a clean-up would destroy
	}
	// Part of it may exist. If this fails too, the record stays for a sweep to try again.
	t.sandbox.Persistent = record.Persistent
	stopErr := r.stopSandbox(context.WithoutCancel(ctx), t, record)
	// A backend that lacks its credential has made nothing, and could never say so.
	if !known && isNotConfigured(err) && isNotConfigured(stopErr) {
		_ = r.store.ForgetSandbox(record.ID) // failing that, `sessions purge --forget` can
	}
	return created, err
}

// writableDirs returns this machine's directories in which the sandbox could plant a link.
func (t *target) writableDirs() []string {
	dirs := slices.DeleteFunc(slices.Clone(t.sandbox.Access.Write), func(dir string) bool {
		return paths.Within(dir, paths.Resolve(t.sandbox.Dir))
	})
	for _, mount := range t.plan.Mounts {
		if mount.Writable {
			dirs = append(dirs, mount.Host)
		}
	}
	return dirs
}

// noteLosses says what did not come over from the sandbox's earlier life.
func (t *target) noteLosses(earlier store.Sandbox, vanished, changed bool) {
	var notice string
	switch {
	case earlier.Life != "" && earlier.Stopped && !earlier.Persistent:
		notice = "the sandbox was removed while idle and is a new one; set terminal.container_persistent to keep files"
	case earlier.TempCleared:
		t.notices = append(t.notices, "the sandbox was stopped while idle, which emptied its temporary directory")
		return
	case t.carriesFiles():
		t.recreated = t.recreated || vanished || changed && earlier.State != t.record.State
		return // the backend has seen what happened, and says so itself
	case vanished:
		notice = "the sandbox had vanished and was created again; what ran or was stored in it may be lost"
	case changed:
		notice = "the sandbox's settings have changed, so it was created again; only its persistent files are kept"
	default:
		return
	}
	t.recreated, t.notices = true, append(t.notices, notice)
}

func isGone(err error) bool { return err != nil && abi.AsError(err).Kind == abi.SandboxGone }

func isNotConfigured(err error) bool { return err != nil && abi.AsError(err).Kind == abi.NotConfigured }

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
	r.endWork(ctx, t, record)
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

// endWork ends a sandbox's jobs and runners, and saves the jobs' logs.
func (r *Runtime) endWork(ctx context.Context, t *target, record store.Sandbox) {
	r.settleJobs(ctx, t.policy, record)
	r.shell.Drop(record.ID)
}

// reach returns what is needed to call a recorded sandbox's backend.
func (r *Runtime) reach(p *policy, record store.Sandbox) (*target, error) {
	if !r.isOurs(record) {
		return nil, abi.Errorf(abi.Denied, "the sandbox %s belongs to the profile that this one was copied from", record.ID).
			WithHint("use that profile, or drop the record with `hermbox sessions purge --forget %s`", record.ID)
	}
	t, err := r.planRecorded(p, record)
	if err != nil {
		return nil, err
	}
	if record.IsAt(digest(t.plan.Place)) {
		return t, nil
	}
	// A record that names no profile could be the original's, and only its own place can tell.
	if finder, ok := t.backend.Backend.(backend.Finder); ok && record.Profile != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if found, _ := finder.Has(ctx, t.sandbox); found { // any failure leaves it at another address
			return t, nil
		}
	}
	// Today's credentials are for today's place, and must not be sent to another.
	return nil, abi.Errorf(abi.NotConfigured, "the sandbox %s was made at another address than %s now has", record.ID, t.name).
		WithHint("configure that address again, or drop the record with `hermbox sessions purge --forget`")
}

// planRecorded returns a recorded sandbox's target, at the place that today's settings lead to.
func (r *Runtime) planRecorded(p *policy, record store.Sandbox) (*target, error) {
	t := &target{policy: p, name: record.Backend}
	if err := t.find(); err != nil {
		return nil, err
	}
	// Settings that would make no new sandbox do not matter to one that exists.
	if err := r.plan(t, record.Workspace); err != nil && (t.plan.Place == "" || !record.IsAt(digest(t.plan.Place))) {
		return nil, err
	}
	r.setID(t, record.ID)
	t.sandbox.Persistent = record.Persistent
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
