package sandbox

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// create creates the sandbox, or replaces one whose settings have changed. endedGeneration is
// that of a sandbox which the backend has reported gone, if any.
func (l *Lease) create(ctx context.Context, endedGeneration string) error {
	m, id := l.manager, l.target.Record.ID
	unlock, err := m.Store.LockSandbox(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	stored, known, err := m.Store.Sandbox(id)
	if err != nil {
		return err
	}
	t := l.target
	t.Spec.State = stored.State
	vanished := stored.Ready && stored.Generation == endedGeneration
	changed := !vanished && stored.Generation != "" && stored.Fingerprint != t.Record.Fingerprint
	if stored.Ready && !vanished && !changed {
		l.target = t.withRecord(stored) // another call was quicker
		return nil
	}
	if changed {
		updated, applied, err := m.updateInPlace(ctx, t, stored, l.Notices)
		switch {
		case IsGone(err):
			vanished, changed = true, false
		case err != nil:
			return err
		case applied:
			l.target = t.withRecord(updated)
			return nil
		}
	}
	if changed {
		release, err := m.prepareForChange(ctx, t, stored, l.idleFor)
		if err != nil {
			return err
		}
		defer release()
	}
	if !known && !t.Spec.Trial {
		l.Notices.Add(m.whyNew(t)...)
	}
	l.Notices.Add(t.withheldFromProgram()...)
	earlier := earlierSandbox{record: stored, known: known, vanished: vanished, changed: changed}
	record, backendNotices, err := m.callCreate(ctx, t, earlier)
	if err != nil {
		return err
	}

	l.target = t.withRecord(record)
	notices, recreated := earlier.losses(l.target)
	notices = append(notices, backendNotices...)
	l.Notices.Add(notices...)
	l.recreated = l.recreated || recreated
	if !l.forCommand && stored.Generation != "" {
		l.savePendingNotices(notices)
	}
	return nil
}

// An earlierSandbox is what was found where a sandbox is about to be created.
type earlierSandbox struct {
	record   store.Sandbox
	known    bool // there is a record
	vanished bool // the backend no longer has it
	changed  bool // its settings were others
}

// callCreate records the sandbox before and after the backend's Create, and returns the record.
func (m *Manager) callCreate(ctx context.Context, t Target, earlier earlierSandbox) (store.Sandbox, []string, error) {
	stored, record := earlier.record, t.Record
	record.Ready, record.Stopped = false, false
	record.Generation, record.State = stored.Generation, stored.State
	record.Transient = t.Plan.Transient && (stored.Transient || stored.Stopped || stored.Generation == "")
	if earlier.known {
		record.Place, record.OtherPlaces = stored.Place, stored.OtherPlaces
	}
	if err := m.Store.AddWritableDirs(ctx, t.sharedWritableDirs()); err != nil {
		return record, nil, err
	}
	if err := m.Store.SaveSandbox(record); err != nil {
		return record, nil, err
	}
	created, err := t.Backend.Create(ctx, t.Spec)
	if err != nil {
		m.cleanUpFailedCreate(context.WithoutCancel(ctx), t, record, earlier, err)
		return record, nil, err
	}
	if t.Plan.Transient && earlier.vanished && created.State != stored.State {
		record.Transient = true
	}
	record.Ready, record.Generation, record.State, record.Home = true, rand.Text(), created.State, created.Home
	return record, created.Notices, m.Store.SaveSandbox(record)
}

// cleanUpFailedCreate removes any part of the sandbox that exists. If that fails too, the record
// stays for a sweep to try again.
func (m *Manager) cleanUpFailedCreate(
	ctx context.Context, t Target, record store.Sandbox, earlier earlierSandbox, createErr error,
) {
	stored := earlier.record
	if stored.Generation != "" && !stored.Stopped && (t.carriesFiles() || !stored.Persistent) {
		return // it may hold files that a clean-up would destroy
	}
	t.Spec.Persistent = record.Persistent
	stopErr := m.stop(ctx, t, record)
	// A backend that lacks its credential has made nothing, and could never say so.
	if !earlier.known && hasKind(createErr, abi.NotConfigured) && hasKind(stopErr, abi.NotConfigured) {
		_ = m.Store.ForgetSandbox(record.ID) // failing that, `sessions purge --forget` can
	}
}

// sharedWritableDirs leaves a jail's own directories out of [Paths.Writable].
func (t Target) sharedWritableDirs() []string {
	own := paths.Resolve(t.Spec.Dir)
	return slices.DeleteFunc(t.Paths().Writable(), func(dir string) bool { return paths.Within(dir, own) })
}

// losses says what did not come over to the sandbox that t now has, and whether its files may be lost.
func (e earlierSandbox) losses(t Target) (notices []string, recreated bool) {
	switch {
	case e.record.Generation != "" && e.record.Stopped && !e.record.Persistent:
		return []string{"the sandbox was removed while idle and is a new one; " +
			"set terminal.container_persistent to keep files"}, true
	case e.record.TempCleared:
		return []string{"the sandbox was stopped while idle, which emptied its temporary directory"}, false
	case t.carriesFiles():
		// The backend has seen what happened, and says so itself.
		return nil, e.vanished || e.changed && e.record.State != t.Record.State
	case e.vanished:
		return []string{"the sandbox had vanished and was created again; " +
			"what ran or was stored in it may be lost"}, true
	case e.changed:
		return []string{"the sandbox's settings have changed, so it was created again; " +
			"only its persistent files are kept"}, true
	}
	return nil, false
}
