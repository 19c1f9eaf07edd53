package changes

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
)

const (
	// sampleSlack is the most by which a process's clock lags what it has done.
	sampleSlack = 20 * time.Millisecond
	// maxListed is how many paths a result names.
	maxListed = 10
)

// touched is where a tree may have changed.
type touched struct {
	all     bool
	folders []string
	// open are files that have been written and that some process still writes.
	open []string
}

// A recorder takes the checkpoints of one workspace.
type recorder struct {
	progress atomic.Pointer[checkpoint.Progress]

	mu        sync.Mutex
	setup     setup
	workspace *checkpoint.Workspace // nil until the first request
	watcher   *watcher
	writers   writers
	busy      busyFiles
	sandboxes map[sandboxRef]bool
	jails     protect.Use
	notices   []string // for the next reply

	// clean is when the tree was last known to be as recorded, and stirred when it was last found touched.
	clean, stirred time.Time
	asked          time.Time
	// complete is when the last checkpoint was taken that put nothing off.
	complete time.Time
	// scanned is when the last full scan ended, which took scanTime.
	scanned  time.Time
	scanTime time.Duration
	// failed is set if the last checkpoint did, and unrecorded if something has been at work since.
	failed, unrecorded bool
}

// answer serves one request. call is the connection's writer, between its beginning and its end.
func (r *recorder) answer(req request, call *writer) (answer reply, _ *writer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if req.Verb != sayLook {
		r.configure(req)
	} else if r.workspace == nil {
		return reply{}, nil
	}
	var err error
	switch req.Verb {
	case sayBegin:
		if len(r.writers.background) > 0 && r.isScanDue() {
			err = r.recordAll(beforeCall) // a lingering process may be writing through a mapping
		} else {
			err = r.record(beforeCall)
		}
		call = r.begin(req.Writer)
	case sayEnd:
		if call == nil { // it began with a recorder that has died, and knew who else was at work
			call = r.begin(req.Writer)
			r.writers.ended = append(r.writers.ended, &writer{Kind: Command})
		}
		call.Job = req.Writer.Job
		answer.Changed, err = r.end(call)
		call = nil
	case sayLook:
		if r.updateWriters(); len(r.writers.ended) > 0 && !r.writers.hasCall(Command, Write, Job) {
			err = r.record(onRequest)
		}
	case sayCover:
		answer.LeftOut, err = r.cover()
	case sayScan:
		err = r.recordAll(onRequest)
	}
	if e := abi.AsError(err); e != nil {
		answer.Kind, answer.Error, answer.Hint = e.Kind, e.Message, e.Hint
	}
	answer.Watching = r.watcher.works()
	if req.Verb == sayBegin || req.Verb == sayEnd {
		answer.Notices, r.notices = r.notices, nil
	}
	r.asked = time.Now()
	return answer, call
}

func (r *recorder) configure(req request) {
	isFirst := r.workspace == nil
	if isFirst || !req.Setup.equal(r.setup) {
		if !isFirst {
			r.watcher.close()
		}
		r.setup, r.watcher = req.Setup, newWatcher(req.Setup.Roots)
		r.workspace = req.Setup.open(r.watcher.watch)
	}
	if ref := req.Writer.Sandbox; !r.sandboxes[ref] {
		r.sandboxes[ref] = true
		r.writers.addJobs(ref)
	}
	if isFirst {
		r.updateWriters()
		if r.jails.Orphans > len(r.writers.background) {
			r.writers.background = append(r.writers.background,
				&writer{Kind: Background, Sandbox: sandboxRef{Jailed: true}})
		}
	}
}

func (r *recorder) begin(w writer) *writer {
	r.unrecorded = r.unrecorded || r.failed
	w.began, w.orphans = time.Now(), r.jails.Orphans
	r.writers.calls = append(r.writers.calls, &w)
	return &w
}

func (r *recorder) end(call *writer) (changed Changed, err error) {
	if call.Job == "" {
		err = r.record(afterCall)
	}
	r.writers.calls = slices.DeleteFunc(r.writers.calls, func(w *writer) bool { return w == call })
	if call.Job != "" || call.Sandbox.Jailed && r.jails.Orphans > call.orphans {
		if call.Job == "" {
			call.Kind = Background
			r.writers.background = slices.DeleteFunc(r.writers.background, func(w *writer) bool {
				return w.Job == "" && w.Session == call.Session // the newest stands for them all
			})
		}
		r.writers.background = append(r.writers.background, call)
	}
	return summarize(call.last, slices.Collect(maps.Keys(call.changed))), err
}

// abandon ends the call of a client that has died.
func (r *recorder) abandon(call *writer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = r.end(call) // the next client meets the same error
	// Its command may take a moment to die, or have been started as a job.
	if !slices.Contains(r.writers.background, call) {
		call.Kind = Background
		r.writers.ended = append(r.writers.ended, call)
	}
}

func (r *recorder) cover() ([]checkpoint.Omission, error) {
	record := r.record
	if time.Since(r.scanned) > scanShare*r.scanTime {
		record = r.recordAll // something is about to be destroyed, whose last write may have caused no event
	}
	if err := record(onRequest); err != nil {
		return nil, err
	}
	return r.workspace.LeftOut(context.Background(), "")
}

func (r *recorder) updateWriters() {
	r.jails = r.setup.Jails.UseOf(r.setup.Roots[0], r.clean)
	r.writers.update(r.jails.Orphans)
}

// drain reads the watcher's events, and reports whether any have come since the last checkpoint.
func (r *recorder) drain() (isStirred bool) {
	before := time.Now()
	if r.watcher.drain() || !r.watcher.works() {
		r.stirred = time.Now()
	}
	if r.stirred.After(r.clean) {
		return true
	}
	r.clean = before
	return false
}

// jailsWereIdle reports whether no writer can have caused the events since the last checkpoint.
func (r *recorder) jailsWereIdle() bool {
	return r.writers.allJailed() && r.jails.Active.Before(r.clean) && r.jails.Sampled.After(r.stirred.Add(sampleSlack))
}

// awaitSample gives jails that seem idle the time to confirm it.
func (r *recorder) awaitSample() {
	for range 15 {
		mayBeIdle := r.writers.allJailed() && r.jails.Active.Before(r.clean) && !r.jails.Sampled.IsZero()
		if !mayBeIdle || r.jailsWereIdle() {
			return
		}
		time.Sleep(sampleSlack)
		r.jails = r.setup.Jails.UseOf(r.setup.Roots[0], r.clean)
	}
}

// record takes a checkpoint of what the watcher has seen.
func (r *recorder) record(why occasion) error {
	hasWriters, endsCall := len(r.writers.all()) > 0, why == afterCall
	if hasWriters {
		r.updateWriters() // first, so that this checkpoint has the last changes of those that have ended
	}
	isStirred, drained := r.drain(), time.Now()
	if hasWriters && isStirred && !endsCall && r.watcher.works() {
		r.awaitSample()
	}
	cause, t := r.writers.cause(), r.watcher.take()
	switch {
	case r.unrecorded:
		cause.Kind = checkpoint.Kind(Background) // work went on with no checkpoint before it
	case isStirred && !endsCall && r.jailsWereIdle():
		cause = checkpoint.Cause{}
	case hasWriters && Kind(cause.Kind) != Background && r.isContested(t):
		cause.Kind = checkpoint.Kind(Shared)
	}
	if len(r.writers.background) == 0 && (endsCall || !r.writers.hasCall(Run)) {
		why, r.busy.logs = onRequest, nil // whatever kept them busy is over
	}
	if r.busy.choose(why, &t); len(r.busy.putOff) == 0 {
		r.complete = drained
	}
	err := r.store(cause, t)
	if err == nil {
		r.clean = drained // what came later is not judged yet
	}
	return err
}

// isContested reports whether another workspace's jail may have written there too, as that of a linked
// worktree does in the repository.
func (r *recorder) isContested(t touched) bool {
	isInside := func(dir string) bool { return paths.WithinAny(dir, r.setup.Roots) }
	isTheirs := func(dir string) bool { return paths.WithinAny(dir, r.jails.Contested) }
	if t.all {
		return slices.ContainsFunc(r.jails.Contested, isInside) || slices.ContainsFunc(r.setup.Roots, isTheirs)
	}
	return slices.ContainsFunc(t.folders, isTheirs)
}

// recordAll is record, and then a scan for what caused no event.
func (r *recorder) recordAll(why occasion) error {
	before := r.scanned
	if err := r.record(why); err != nil || r.scanned.After(before) {
		return err
	}
	cause := r.writers.cause()
	if len(r.writers.calls) == 0 {
		cause.Kind = checkpoint.Kind(Background)
	}
	return r.store(cause, touched{all: true})
}

func (r *recorder) store(cause checkpoint.Cause, t touched) error {
	ctx, began := context.Background(), time.Now()
	t.all = t.all || r.failed
	outcome, err := r.workspace.Record(ctx, checkpoint.Scan{
		Cause: cause, Dirty: t.folders, OnlyDirty: !t.all, Skip: r.busy.putOff,
		Progress: func(p checkpoint.Progress) { r.progress.Store(&p) },
	})
	r.progress.Store(nil)
	r.failed, r.writers.ended = err != nil, nil
	if r.failed {
		r.unrecorded = r.unrecorded || cause.Kind != checkpoint.Outside
		return err
	}
	r.unrecorded = false
	if t.all {
		r.scanned, r.scanTime = time.Now(), time.Since(began)
	}
	if outcome.Change != nil && cause.Kind != checkpoint.Outside {
		r.writers.credit(outcome.Change)
		if !r.writers.hasCall(Command, Write, Job) {
			r.busy.noteLogs(r.setup.Roots[0], outcome.Change)
		}
	}
	if len(r.notices) < maxListed {
		r.notices = append(r.notices, outcome.Notices...)
	}
	// Folders that the store already knew, as after an undo, were not scanned below, and so have no watches.
	if !t.all && r.watcher.hasGrown() && outcome.Change == nil {
		t.all = true
		return r.store(cause, t)
	}
	return nil
}
