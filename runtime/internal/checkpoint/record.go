package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// A Scan asks for a checkpoint.
type Scan struct {
	// Cause is what made the changes since the last one.
	Cause Cause
	// With OnlyDirty, only the absolute paths in Dirty have changed. A directory stands for its entries, and for all
	// that is under those that are new. After an error, name them again.
	Dirty     []string
	OnlyDirty bool
	// Skip names files that stay as the last checkpoint has them, such as a log that is still being written.
	Skip []string
	// Progress is called as files are stored, by one goroutine at a time.
	Progress func(Progress)
}

// Progress says how much of what is new has been stored.
type Progress struct{ Files, TotalFiles, Bytes, TotalBytes int64 }

// An Outcome is what a checkpoint found.
type Outcome struct {
	Change  *Change // nil if nothing changed
	First   bool    // there was no earlier checkpoint to compare with
	Notices []string
}

// Record takes a checkpoint, and adds what changed since the last one to the history. After an error the last one
// stands.
func (w *Workspace) Record(ctx context.Context, scan Scan) (out Outcome, err error) {
	if w.recordNothing(scan) {
		return Outcome{}, nil
	}
	err = w.withLock(ctx, func(w *locked) error {
		w.recorded = time.Time{}
		refused, err := w.checkRefusal()
		if err != nil {
			return err
		}
		began := time.Now()
		out.First = len(w.index.dirs) == 0
		scope := scope{everything: !scan.OnlyDirty || refused, dirty: scan.Dirty, skip: scan.Skip}
		r, err := w.update(ctx, scope, scan)
		if err != nil {
			return err
		}
		w.markSeen(scan, began)
		if r != nil {
			out.Change = new(w.present(r))
		}
		if refused && r != nil {
			w.notify("change %d includes what changed while no checkpoint could be taken", r.ID)
		}
		w.pruneIfDue(ctx)
		out.Notices, w.recorded = w.notices, began
		return nil
	})
	return out, err
}

// recordNothing is Record for most commands, which touch nothing. It needs no lock, so long as the index is as this
// process's last checkpoint left it. Once a minute the long way is taken, which also prunes.
func (w *Workspace) recordNothing(scan Scan) (done bool) {
	if !scan.OnlyDirty || len(scan.Dirty) > 0 {
		return false
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	default:
		return false
	}
	if time.Since(w.recorded) > time.Minute || w.index.recheck != recheckNothing || !w.index.isCurrent() {
		return false
	}
	if scan.Cause.Kind == Outside {
		w.markQuiet()
	}
	w.markSeen(scan, time.Now())
	return true
}

func (w *locked) notify(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(w.notices, text) {
		w.notices = append(w.notices, text)
	}
}

// update takes a checkpoint, and then follows any change to what is ignored.
func (w *locked) update(ctx context.Context, first scope, scan Scan) (*record, error) {
	first.openNew = scan.Cause.Kind != Outside || first.afterUndo
	if info, err := os.Stat(w.file(quietFile)); err == nil && !first.afterUndo {
		first.quiet = info.ModTime().UnixNano()
	}
	if scan.Cause.Kind == Outside {
		w.markQuiet()
	}
	if w.index.settings != w.settings || w.index.damaged {
		first.everything, first.distrust = true, true
	}
	first.frugal = w.index.frugal && !first.distrust
	r, seen, err := w.checkpoint(ctx, first, scan)
	if errors.Is(err, ErrTooLarge) && !first.frugal {
		first.frugal, first.everything, first.rejudge = true, true, scan.Cause.Kind == Outside
		if r, seen, err = w.checkpoint(ctx, first, scan); err == nil {
			w.notify("the workspace is large, so checkpoints leave out more of the files that git ignores")
		}
	}
	if err != nil {
		w.noteRefusal(explainFullDisk(err), seen)
		return nil, err
	}
	if first.everything {
		os.Remove(w.file(refusalFile))
	}
	if w.index.recheck == recheckNothing {
		return r, nil
	}
	second := scope{
		rejudge: true, everything: w.index.recheck == recheckAll, openNew: first.openNew, skip: first.skip,
		frugal: first.frugal,
	}
	for path, l := range w.index.dirs {
		if l.omits && !l.partial {
			second.dirty = append(second.dirty, path)
		}
	}
	later, _, err := w.checkpoint(ctx, second, scan)
	if errors.Is(err, ErrTooLarge) || errors.Is(err, ErrNoSpace) {
		w.notify("checkpoints still leave out folders that are no longer ignored, because %v", err)
		state := w.index.indexState
		state.recheck = recheckNothing
		_ = w.index.commit(state, nil, nil) // or it is tried again
	}
	if r == nil {
		return later, nil
	}
	return r, nil
}

func (w *Workspace) markQuiet() {
	if touch(w.file(quietFile)) != nil {
		_ = os.WriteFile(w.file(quietFile), nil, 0o600) // without it, what is moved in counts as new
	}
}

// seenMargin allows for what was made after a caller had listed the dirty paths.
const seenMargin = 500 * time.Millisecond

// markSeen is markQuiet for a checkpoint that began while something was at work, and put nothing off.
func (w *Workspace) markSeen(scan Scan, began time.Time) {
	if scan.Cause.Kind == Outside || len(scan.Skip) > 0 {
		return
	}
	seen := began.Add(-seenMargin)
	if info, err := os.Stat(w.file(quietFile)); err == nil && info.ModTime().Before(seen) {
		_ = os.Chtimes(w.file(quietFile), seen, seen) // or the older time stands
	}
}

// checkpoint scans, stores the new contents, and commits. It also returns how many entries it saw.
func (w *locked) checkpoint(ctx context.Context, scope scope, scan Scan) (*record, int64, error) {
	ahead := w.recordsAhead()
	if len(ahead) > 0 && !scope.afterUndo {
		scope.everything, scope.openNew = true, true
	}
	s := w.newScanner(ctx, scope)
	err := s.scan()
	if err == nil && s.sawHardLink.Load() && !scope.everything {
		scope.everything = true // no watcher says where its other names are
		s = w.newScanner(ctx, scope)
		err = s.scan()
	}
	if err != nil || len(s.updates)+len(ahead) == 0 && !scope.distrust && !scope.rejudge {
		return nil, s.seen.Load(), err
	}
	if err := s.storeUpdates(scan.Progress); err != nil {
		return nil, s.seen.Load(), err
	}
	d := w.compare(s.updates)
	state := w.index.indexState
	if scope.rejudge {
		state.recheck = recheckNothing
	}
	if state.settings != w.settings && state.settings != "" {
		state.recheck = recheckAll
	}
	state.settings, state.frugal, state.recheck = w.settings, scope.frugal, max(state.recheck, d.recheck)
	for _, r := range ahead {
		state.lastID, state.changes, state.stored = r.ID, state.changes+1, state.stored+r.size
	}
	edits := notYetRecorded(d.edits, ahead)
	var r *record
	if slices.ContainsFunc(edits, edit.matters) {
		r = w.newRecord(ctx, scan.Cause, edits)
		if err := w.saveRecord(w.changeFile(r.ID), r); err != nil {
			return nil, 0, err
		}
		state.lastID, state.changes, state.stored = r.ID, state.changes+1, state.stored+r.size
	}
	state.stored += w.objects.added.Swap(0)
	if err = w.store.beforeStep(); err == nil {
		err = w.index.commit(state, d.listings, d.dropped)
	}
	if err != nil && r != nil {
		os.Remove(w.changeFile(r.ID)) // the next scan finds the same again
	}
	return r, s.seen.Load(), err
}

// recordsAhead returns the changes that the index does not have yet, the oldest first: an undo that was just made,
// or what was recorded before a kill or before damage to the index.
func (w *locked) recordsAhead() []*record {
	var ahead []*record
	for _, id := range w.idsAhead() {
		r, err := loadRecord(w.changeFile(id), true)
		if err != nil {
			r = &record{Change: Change{ID: id}}
		}
		ahead = append(ahead, r)
	}
	return ahead
}

func (w *locked) idsAhead() []int {
	last := w.index.lastID
	if _, err := os.Lstat(w.changeFile(last + 1)); err != nil && last > 0 && !w.index.damaged {
		return nil
	}
	ids, _ := w.changeIDs()
	return slices.DeleteFunc(ids, func(id int) bool { return id <= last })
}

// notYetRecorded makes each edit start where the records leave its path.
func notYetRecorded(edits []edit, records []*record) []edit {
	left := map[string]entry{}
	var moved []string
	for _, r := range records {
		for _, e := range r.edits {
			if left[e.path] = e.new; e.from != "" {
				moved = append(moved, e.path)
			}
		}
	}
	var rest []edit
	for _, e := range edits {
		state, recorded := left[e.path]
		if recorded {
			e.old = state
		}
		if rootOf(moved, e.path) == "" && (!recorded || !e.old.looksLike(e.new)) {
			rest = append(rest, e)
		}
	}
	return rest
}
