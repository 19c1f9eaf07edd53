package protect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

const (
	// batchInterval is the pause between two readings of events, which keeps a build from paying
	// for a wake-up with each file.
	batchInterval = 10 * time.Millisecond
	// tickInterval is how often a jail with processes is checked for what causes no event.
	tickInterval = 200 * time.Millisecond
	// scanInterval is the same for folders that have no watch.
	scanInterval = time.Second
	// lockTimeout keeps a watcher that was stopped from stopping the others.
	lockTimeout = 2 * time.Second
)

// A Jail is what a watcher needs of the jail that it watches.
type Jail struct {
	// Processes returns the jail's processes, by their ids on the host.
	Processes func() []int
	// Kill ends them. It is called when they keep undoing what the watcher does.
	Kill func()
	// Mounts says that the jail enforces [Watcher.ReadOnly] on every process.
	Mounts bool

	maxWatches int // for tests
}

// A Watcher guards one jail's scope. It is safe for concurrent use.
type Watcher struct {
	mu     sync.Mutex
	closed bool
	events *os.File // the tree's inotify, or nil
	timer  *time.Timer
	due    time.Time // when the timer fires, or zero

	tree     *tree
	trust    *trust
	activity *activity
	notices  notices
	readOnly []string

	// missing are the trusted files that a command has removed. They are put back when it has
	// ended, since it may be in the middle of removing their whole project.
	missing map[string]change
	// emptied are the files that were taken away, each with its protected folder.
	emptied map[string]string
	strikes map[string]strikes
	indexes indexes
	room    *room // nil until it is needed in a pass
	// suspected is when the first change that this jail may have made was noticed, since the last result.
	suspected time.Time
	// verified and scanned are when opened files and unwatched paths were last looked at.
	verified, scanned time.Time
	toldOfWatches     bool
}

// Watch starts to guard a scope. It must be called before the jail can write there.
//
// What has changed since the scope was last watched is taken to be the user's work, but for what
// changed before a watcher was killed with its jail at work.
func Watch(scope Scope, jail Jail) (*Watcher, error) {
	if scope.Store == "" {
		return nil, errors.New("protecting the workspace: no directory was given for what is taken back")
	}
	l := newLayout(scope)
	trusted, states, err := loadTrust(l)
	if err != nil {
		return nil, fmt.Errorf("protecting the workspace: %w", err)
	}
	own, err := newActivity(scope, jail)
	if err != nil {
		return nil, fmt.Errorf("protecting the workspace: %w", err)
	}
	scope.Store.jails(own.presence) // it dates the deaths that this watcher is about to deal with
	now := time.Now()
	w := &Watcher{
		tree: newTree(l, jail.maxWatches), trust: trusted, activity: own, verified: now,
		missing: map[string]change{}, emptied: map[string]string{}, strikes: map[string]strikes{},
	}
	w.indexes = indexes{layout: l, assumed: trusted.assumed, edits: map[string][]string{}}
	w.tree.drained, w.tree.vanished = now, own.folderVanished
	if w.tree.inotify >= 0 {
		w.events = os.NewFile(uintptr(w.tree.inotify), "inotify")
	}
	w.timer = time.AfterFunc(time.Hour, w.tick)

	w.mu.Lock()
	w.catchUp(states)
	err = errors.Join(w.trust.save(now), w.chooseReadOnly())
	w.Scope().Store.forgetDeadJails()
	w.mu.Unlock()
	if err != nil {
		w.Close()
		return nil, fmt.Errorf("protecting the workspace: %w", err)
	}
	go w.listen()
	return w, nil
}

// Scope returns what the watcher guards.
func (w *Watcher) Scope() Scope { return w.tree.Scope }

// HasProcesses reports whether the jail had any, but for fresh shells, when it was last looked at.
func (w *Watcher) HasProcesses() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.activity.hasProcesses()
}

func (w *Watcher) catchUp(states map[string]rootState) {
	w.activity.starting = true
	for root, state := range states {
		c := change{since: state.Checked, noticed: time.Now(), deep: true}
		queue(w.tree.changedFolders, root, c)
		for _, file := range state.Files {
			queue(w.tree.changedFiles, string(file.Path), c)
		}
		w.tree.markStale(c)
	}
	w.settle()
	w.finishRemovals()
	w.markHeld()
	for root, state := range states {
		if state.Checked.IsZero() {
			w.trustIndexes(root)
		}
	}
	w.activity.starting = false
}

// Admit tells of a shell that has been started to wait for a command. Until one begins, the
// processor time that it takes to start is no sign of a change.
func (w *Watcher) Admit(pid int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.activity.admit(pid)
}

// Begin is called before a command starts. What the user has changed until now is trusted.
func (w *Watcher) Begin() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return os.ErrClosed
	}
	w.tree.drain()
	if slices.ContainsFunc(w.tree.outside, statefile.Stamp.Changed) {
		w.tree.markStale(change{since: w.tree.drained, noticed: time.Now()})
	}
	w.tree.queueReplacedRoots()
	w.tree.queueUnwatched()
	w.settle()
	w.warnIf(w.trust.saveIf(w.trust.shrunk))
	if err := w.activity.begin(); err != nil {
		return fmt.Errorf("protecting the workspace: %w", err)
	}
	w.schedule()
	return nil
}

// End is called when a command has ended. It takes back what is left to take back, and returns
// the notices for the command's result.
func (w *Watcher) End() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	w.activity.end()
	w.finish()
	w.schedule()
	return w.notices.take()
}

// Close is called when the jail's processes are dead, or another watcher has taken over. It
// returns the notices that no command has had.
func (w *Watcher) Close() []string {
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return nil
	}
	w.activity.sample()
	checked := time.Now()
	w.finish()
	if w.activity.presence.exists() { // or else the user has deleted the store
		w.unmarkHeld()
		w.warnIf(w.trust.save(checked))
	}
	w.activity.close()
	w.Scope().Store.forgetDeadJails()
	w.closed = true
	w.timer.Stop()
	notices := w.notices.take()
	w.mu.Unlock()

	if w.events != nil {
		w.events.Close() // it waits for listen, which needs the lock
	}
	return notices
}

// finish leaves nothing in effect that was changed before it was called.
func (w *Watcher) finish() {
	w.tree.drain()
	w.verifyOpened()
	w.tree.queueUnwatched()
	w.settle()
	w.finishRemovals()
	w.tellOfOtherWatchers()
	if w.tree.lacksWatches && !w.toldOfWatches {
		w.toldOfWatches = true
		w.notices.say("the jail has run out of inotify watches, so it scans for changes to protected files, which " +
			"is slower; the user can raise fs.inotify.max_user_watches and max_user_instances")
	}
	w.warnIf(w.activity.publish(false))
}

func (w *Watcher) listen() {
	if w.events == nil {
		return
	}
	conn, err := w.events.SyscallConn()
	if err != nil {
		return // it has been closed
	}
	_ = conn.Read(func(uintptr) (done bool) { // it fails when the file is closed
		w.mu.Lock()
		if done = w.closed; !done {
			w.tree.drain()
			w.pass(false)
			w.schedule()
		}
		w.mu.Unlock()
		if !done {
			time.Sleep(batchInterval)
		}
		return done
	})
}

func (w *Watcher) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	w.due = time.Time{}
	w.activity.sample()
	w.tree.drain()
	if w.activity.running > 0 || w.activity.ranSince(w.verified) {
		w.verifyOpened()
	}
	if time.Since(w.scanned) > scanInterval || !w.activity.hasProcesses() {
		w.scanned = time.Now()
		w.tree.queueUnwatched()
	}
	w.pass(false)
	if w.activity.running == 0 && !w.activity.ranSince(time.Now().Add(-tickInterval)) || w.removalsOverdue() {
		w.finishRemovals()
	}
	w.warnIf(w.activity.publish(w.suspectsPending()))
	w.schedule()
}

// suspectsPending reports whether a change that this jail may have made is still waiting.
func (w *Watcher) suspectsPending() bool {
	for _, c := range w.tree.changedFiles {
		if w.activity.ranSince(c.since) {
			return true
		}
	}
	return len(w.missing) > 0
}

func (w *Watcher) hasWork() bool { return len(w.tree.changedFiles) > 0 || len(w.missing) > 0 }

// schedule sets the timer, unless it is set for sooner. An empty jail sleeps.
func (w *Watcher) schedule() {
	wait := tickInterval
	if len(w.tree.changedFiles) > 0 {
		wait = batchInterval
	} else if !w.activity.hasProcesses() && !w.hasWork() && !w.activity.pending {
		return
	}
	if due := time.Now().Add(wait); w.due.IsZero() || due.Before(w.due) {
		w.due = due
		w.timer.Reset(wait)
	}
}

// settle judges every queued change, and waits for those that need time. Each wait is bounded.
func (w *Watcher) settle() {
	for w.pass(true); len(w.tree.changedFiles) > 0; w.pass(true) {
		// Another watcher may in turn be waiting to hear from this one.
		w.activity.sample()
		w.warnIf(w.activity.publish(w.suspectsPending()))
		time.Sleep(2 * time.Millisecond)
	}
}

// pass judges the queued changes, and leaves in the queue those that must wait. With hurry, it
// does not wait for what git might do next.
func (w *Watcher) pass(hurry bool) {
	t := w.tree
	t.scanChanged(w.failed)
	if t.stale == nil && len(t.changedFiles) == 0 {
		return
	}
	defer w.lock()()
	waiting := map[string]change{}
	for t.stale != nil || len(t.changedFiles) > 0 {
		w.followReferences()
		for _, path := range slices.Sorted(maps.Keys(t.changedFiles)) {
			c := t.changedFiles[path]
			delete(t.changedFiles, path)
			if err := w.check(path, c, hurry); errors.Is(err, errWait) {
				queue(waiting, path, c)
			} else if err != nil {
				w.failed(path, err)
			}
		}
		t.scanChanged(w.failed) // a check may have read more events
	}
	t.changedFiles = waiting
	w.endPass()
}

func (w *Watcher) endPass() {
	w.warnIf(w.indexes.write())
	w.warnIf(w.trust.saveIf(w.trust.changed))
	w.room = nil
}

// followReferences queues what trusted files have come to lead to.
func (w *Watcher) followReferences() {
	t := w.tree
	for t.stale != nil {
		c := *t.stale
		t.stale, c.deep = nil, true
		for path, p := range t.resolve(w.trust.files) {
			queue(t.changedFiles, path, c)
			if p.kind == program || p.gitDir {
				queue(t.changedFolders, path, c)
			}
		}
		t.scanChanged(w.failed)
	}
}

// verifyOpened rereads the protected files that were opened, for as long as they can be written.
func (w *Watcher) verifyOpened() {
	t, c := w.tree, change{since: w.verified, noticed: time.Now()}
	w.verified = c.noticed
	if len(t.opened) == 0 {
		return
	}
	for _, path := range slices.Collect(maps.Keys(t.opened)) {
		// Opening the file causes an event too. Whoever opened it before that is seen as a writer.
		s, err := look(path, limitFor(t.rule(path)), func(int) {
			t.drain()
			delete(t.opened, path)
		})
		if s.written || s.unsure {
			t.opened[path] = true
		}
		if err != nil || s.identity() != w.trust.files[path].identity() {
			queue(t.changedFiles, path, c)
		}
	}
}

// lock keeps two watchers from judging one change at once.
func (w *Watcher) lock() (unlock func()) {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	unlock, err := w.Scope().Store.lock(ctx)
	if err != nil {
		return func() {} // it is better to judge twice than not at all
	}
	return unlock
}

// failed says that a path could not be dealt with, and has it tried again.
func (w *Watcher) failed(path string, err error) {
	w.notices.say("the jail could not check %s, which may now run outside it; tell the user: %v", path, err)
	w.tree.unwatched[path] = time.Time{} // so that it is never taken for the user's
}

func (w *Watcher) warnIf(err error) {
	if err != nil {
		w.notices.say("the jail could not record the state of protected files: %v", err)
	}
}
