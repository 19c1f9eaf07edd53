package protect

import (
	"crypto/rand"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

// asideDir is the folder, at the top of a root, for what the store cannot hold.
const asideDir = ".hermbox-held"

// A file that is written again as fast as it is taken back is in effect for much of the time.
// No person saves a file this often.
const (
	maxStrikes   = 25
	strikeWindow = 10 * time.Second
)

type strikes struct {
	count int
	first time.Time
	owner *folder
}

func (s strikes) repeated() bool { return s.count >= 3 && time.Since(s.first) < strikeWindow }

// takeBack holds what is at path, and puts the trusted version in its place, or nothing.
func (w *Watcher) takeBack(path string, r rule, s sighting) error {
	record := w.record(path, r, HeldFile)
	record.Mode, record.Content = s.Mode, s.content
	if s.Type == typeLink {
		record.Kind = HeldLink
	}
	if s.Type != typeOther {
		record.Index, record.Tracked = w.indexes.hide(path, s.content)
		w.trust.changed = true
		w.hold(&record)
	}
	aside := ""
	if record.ID == "" {
		aside = w.asidePath(path)
		if err := errors.Join(makeDirs(filepath.Dir(aside)), move(path, aside)); err != nil {
			// Or else filling the disk would be a way to leave it in effect.
			w.notices.say("the jail could not keep the change to %s for review: %v", path, err)
			aside = ""
		}
	}
	if !w.restore(path) {
		w.emptied[path] = r.top
		w.trust.drop(path)
		if err := unlink(path, 0); err != nil {
			return err
		}
	}
	w.tookBack(record, aside, r)
	return nil
}

// takeBackSettings repairs a git configuration, and leaves the command's harmless changes in it.
func (w *Watcher) takeBackSettings(path string, r rule, s sighting, fix repair, c change) error {
	record := w.record(path, r, HeldSettings)
	record.Mode, record.Content = s.Mode, gitfile.Format(fix.taken)
	for _, key := range fix.keys {
		record.Keys, record.GitKeys = append(record.Keys, shownKey(key)), append(record.GitKeys, storedPath(key))
	}
	aside := ""
	if w.hold(&record); record.ID == "" {
		aside = w.asidePath(path)
		if (replacement{mode: 0o600, content: record.Content}).put(aside) != nil {
			return w.takeBack(path, r, s) // which needs no room
		}
	}
	repaired := replacement{mode: s.Mode, content: fix.text}
	if old := w.trust.files[path].Text; len(old) > 0 && sameSettings(old, fix.text) {
		repaired.content = old
	}
	if w.mayWait(path, c, 2*writeTimeout) {
		repaired.over = &s.stat // after that, a lock is a command's trick or a dead git's
	}
	if err := repaired.put(path); errors.Is(err, errBusy) {
		return errWait
	} else if err != nil {
		return errors.Join(err, w.takeBack(path, r, s))
	}
	s.content, s.Sum = repaired.content, sum(repaired.content)
	w.accept(path, r, s, c)
	w.tookBack(record, aside, r)
	return nil
}

func (w *Watcher) record(path string, r rule, kind string) heldRecord {
	return heldRecord{
		Held: Held{Kind: kind, Why: r.why}, Left: w.trust.identity(path),
		File: storedPath(path), Top: storedPath(r.top), Root: storedPath(w.tree.rootOf(path)),
	}
}

// hold leaves the record without an id if the store cannot take it.
func (w *Watcher) hold(record *heldRecord) {
	if w.room == nil {
		w.room = w.Scope().Store.room()
	}
	left := w.room
	if paths.WithinAny(string(record.File), w.Scope().Hidden) {
		left = &room{1, maxHeldBytes} // a command could fill the store to have it moved aside
	}
	if err := w.Scope().Store.hold(record, left); err != nil {
		record.ID = ""
	}
}

// asidePath returns a new name that no tool looks for. If a command has put something else in the
// place of the folder, the name is beside it.
func (w *Watcher) asidePath(path string) string {
	dir, name := w.tree.rootOf(path)+"/"+asideDir, filepath.Base(path)
	name = name[:min(len(name), 100)] + "." + rand.Text()[:8]
	if makeDirs(dir) != nil {
		return dir + "-" + name
	}
	return dir + "/" + name
}

// restore puts the trusted version of path back, if there is one and its content was kept.
func (w *Watcher) restore(path string) (done bool) {
	v, ok := w.trust.files[path]
	if !ok {
		return false
	}
	content, ok := w.Scope().Store.content(w.tree.rootOf(path), v)
	err := errors.New("it was too large to keep a copy of")
	if ok {
		err = replacement{link: v.Type == typeLink, mode: v.Mode, content: content}.put(path)
	}
	if err != nil {
		w.notices.say("the jail could not put the user's version of %s back: %v", path, err)
	}
	return err == nil
}

func (w *Watcher) tookBack(record heldRecord, aside string, r rule) {
	w.notices.tookBack(record, aside)
	path, owner := string(record.File), w.tree.folders[r.owner]
	s := w.strikes[path]
	if time.Since(s.first) > strikeWindow || s.owner != owner { // a test may make one fixture many times
		s = strikes{first: time.Now(), owner: owner}
	}
	if s.count++; s.count == maxStrikes && w.activity.jail.Kill != nil {
		w.activity.jail.Kill()
		w.notices.say("the jail's processes were killed, because one kept rewriting the protected file %s", path)
		s.count = maxStrikes / 2
	}
	w.strikes[path] = s
}

func (w *Watcher) removalsOverdue() bool {
	for _, c := range w.missing {
		if w.activity.running == 0 && time.Since(c.noticed) > gitTimeout {
			return true
		}
	}
	return false
}

// finishRemovals does what must wait until a command has ended.
func (w *Watcher) finishRemovals() {
	if len(w.missing)+len(w.emptied)+len(w.indexes.edits)+len(w.strikes) == 0 {
		return
	}
	defer w.lock()()
	for path, top := range w.emptied {
		// The folder was made for the file, unless it is git's own.
		for dir := filepath.Dir(path); paths.Within(dir, top) &&
			filepath.Base(dir) != "hooks"; dir = filepath.Dir(dir) {
			_ = unlink(dir, unix.AT_REMOVEDIR) // it may hold other files
		}
	}
	for _, path := range slices.Sorted(maps.Keys(w.missing)) {
		w.putBack(path, w.missing[path])
	}
	w.indexes.dirty = len(w.indexes.edits) > 0 // git may have written its own over them
	w.endPass()
	clear(w.emptied)
	clear(w.missing)
	clear(w.indexes.edits)
	maps.DeleteFunc(w.strikes, func(_ string, s strikes) bool { return time.Since(s.first) > strikeWindow })
}

// putBack undoes the removal of a trusted file, which may have held a check or a prohibition. A
// removal stands if the file's project went too, or if git did it, as in a checkout or a stash.
func (w *Watcher) putBack(path string, c change) {
	r := w.tree.rule(path)
	owner := w.trust.owners[path]
	gone := r.kind == unprotected || owner != nil && owner.deleted || !exists(r.owner)
	if gone || w.indexes.writtenSince(path, c.since) {
		w.distrust(path, c)
		return
	}
	if stat, err := lstat(path); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return // there is an event for it
	}
	record := w.record(path, r, HeldRemoval)
	if !w.restore(path) {
		w.distrust(path, c)
		return
	}
	w.hold(&record) // it has no content to lose
	w.notices.tookBack(record, "")
}

// tellOfOtherWatchers passes on what another watcher was quicker to take back, if this jail may have done it.
func (w *Watcher) tellOfOtherWatchers() {
	since, store := w.suspected, w.Scope().Store
	if w.suspected = (time.Time{}); since.IsZero() || len(store.jails(w.activity.presence)) == 0 {
		return
	}
	for _, info := range list(store.path("held")) {
		if info.ModTime().Add(clockSlack).Before(since) {
			continue
		}
		record, err := store.record(info.Name())
		if err == nil && !record.Time.Before(since) && w.tree.rule(record.Path).kind != unprotected {
			w.notices.tookBack(record, "")
		}
	}
}
