package changes

import (
	"slices"
	"time"
)

const (
	// While something runs for long, a checkpoint is taken once the tree has been quiet for quietTime,
	// and at least every maxInterval.
	quietTime   = time.Second
	maxInterval = 10 * time.Second
	// Busy files are in one at least this often.
	busyInterval = 10 * time.Minute
	// A full scan finds what caused no event. It takes at most one part in scanShare of the time.
	scanShare = 100
)

// tick takes the checkpoints that no client asks for. Errors wait for the next client.
func (r *recorder) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.workspace == nil || r.failed {
		return
	}
	if len(r.writers.calls) == 0 && !r.hasSandbox() {
		// The profile may be about to be deleted, so nothing is written unasked.
		r.writers.ended, r.writers.background = nil, nil
		return
	}
	hasWriters := len(r.writers.all()) > 0
	if hasWriters {
		r.updateWriters()
	}
	why := onSchedule
	if time.Since(r.complete) > busyInterval {
		why = onRequest
	}
	if isStirred := r.drain(); hasWriters && r.isDue(isStirred) {
		_ = r.record(why)
	}
	mayHaveMissed := hasWriters || r.asked.After(r.scanned)
	isResting := !r.writers.hasCall(Command, Write, Job) && time.Since(r.asked) > maxInterval
	if mayHaveMissed && isResting && r.isScanDue() {
		_ = r.recordAll(why)
	}
}

func (r *recorder) isScanDue() bool {
	return time.Since(r.scanned) > max(maxInterval, scanShare*r.scanTime)
}

func (r *recorder) isDue(isStirred bool) bool {
	isYoungJob := func(w *writer) bool { return w.Kind == Job && w.Sandbox.Jailed && time.Since(w.began) < maxInterval }
	switch {
	case isStirred && r.jailsWereIdle():
		return true // a person's edit, before a writer wakes and could have made it
	case r.writers.hasCall(Command, Write, Job):
		return false // each is one change
	case len(r.writers.ended) > 0:
		return true
	case !isStirred || slices.ContainsFunc(r.writers.background, isYoungJob):
		return false // and so is a short job
	}
	return time.Since(r.stirred) > quietTime || time.Since(r.clean) > max(maxInterval, 10*r.scanTime)
}

// isNeeded reports whether work is under way or may soon be. The caller holds the lock.
// One that is outdated makes way for its successor as soon as it knows nothing that this would not.
func (r *recorder) isNeeded(isOutdated bool) bool {
	const grace, linger = 2 * time.Second, 15 * time.Minute
	idle := time.Since(r.asked)
	if len(r.writers.calls) > 0 || idle < grace {
		return true
	}
	return r.hasSandbox() && (idle < linger && !isOutdated || len(r.writers.background) > 0)
}

func (r *recorder) hasSandbox() bool {
	for ref := range r.sandboxes {
		if record, _, _ := ref.Store.Sandbox(ref.ID); record.Ready { // one that cannot be read is of no use
			return true
		}
		delete(r.sandboxes, ref)
	}
	return false
}
