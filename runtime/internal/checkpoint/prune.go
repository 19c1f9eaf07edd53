package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

const day = 24 * time.Hour

// pruneIfDue keeps the store within its limits. A failure is only a notice, since the checkpoint was taken.
func (w *locked) pruneIfDue(ctx context.Context) {
	state := w.index.indexState
	grown := state.stored-state.pruned > w.limits.StoreSize/32
	old := time.Since(time.Unix(0, state.prunedAt)) > min(day, w.limits.Age)
	var err error
	switch {
	case state.changes > w.limits.Changes, old && state.prunedAt != 0:
		err = w.prune(ctx, w.limits.StoreSize, false)
	case grown, old:
		err = w.noteSize(state.stored, state.changes, state.prunedAt == 0)
	default:
		return
	}
	if err == nil {
		_, err = w.store.makeRoom(ctx, w, 0)
	}
	if err != nil {
		w.notify("old checkpoints could not be deleted: %v", err)
	}
}

// noteSize tells the other workspaces' processes how large this one is.
func (w *locked) noteSize(size int64, changes int, pruned bool) error {
	state := w.index.indexState
	state.stored, state.pruned, state.changes = size, size, changes
	if pruned {
		state.prunedAt = time.Now().UnixNano()
	}
	return errors.Join(w.saveInfo(size), w.index.commit(state, nil, nil))
}

// prune shortens the history until the workspace takes about budget bytes. What is older than a day goes first, and
// then any flood. The rest is merged from the oldest on, which drops the states in between and keeps the first. That
// one goes only if desperate is set.
func (w *locked) prune(ctx context.Context, budget int64, desperate bool) error {
	history, err := w.loadHistory()
	if err != nil {
		return err
	}
	if len(history) > 0 { // the index is behind after a kill, and no ID may be used again
		w.index.lastID = max(w.index.lastID, history[len(history)-1].ID)
	}
	olderThan := func(age time.Duration) int {
		return len(slices.DeleteFunc(slices.Clone(history), func(r *record) bool { return time.Since(r.Time) <= age }))
	}
	drop := func(n int) {
		for _, r := range history[:n] {
			os.Remove(w.changeFile(r.ID))
		}
		history = history[n:]
	}
	drop(olderThan(w.limits.Age))
	used, size := w.contentsInUse(history)
	for (size > budget || len(history) > w.limits.Changes) && len(history) > 1 {
		var flood map[string]bool
		if size > budget {
			flood = w.findFlood(history)
		}
		switch old := min(olderThan(day), len(history)-1); {
		case old > 0:
			drop((old + 1) / 2)
		case len(flood) > 0:
			if err := w.dropContents(history, flood); err != nil {
				return err
			}
		case len(history) > 2:
			if history, err = w.mergeOldest(ctx, history); err != nil {
				return err
			}
		case desperate:
			w.notify("the store of checkpoints is full, so the changes up to number %d can no longer be undone",
				history[0].ID)
			drop(1)
		default:
			return w.keepOnly(used, size, len(history))
		}
		used, size = w.contentsInUse(history)
	}
	return w.keepOnly(used, size, len(history))
}

func (w *locked) keepOnly(used map[string]bool, size int64, changes int) error {
	if err := w.store.beforeStep(); err != nil {
		return err
	}
	return errors.Join(w.objects.sweep(used), w.noteSize(size, changes, true))
}

// loadHistory returns the oldest first. It deletes what is damaged, and what killed processes left.
func (w *locked) loadHistory() ([]*record, error) {
	for _, pattern := range []string{".new-*", changesDir + "/.new-*"} {
		left, _ := fs.Glob(os.DirFS(w.dir), pattern)
		for _, name := range left {
			os.Remove(w.file(name))
		}
	}
	ids, err := w.changeIDs()
	if err != nil {
		return nil, err
	}
	var history []*record
	for _, id := range ids {
		switch r, err := loadRecord(w.changeFile(id), true); {
		case errors.Is(err, statefile.ErrDamaged):
			w.notify("change %d was damaged, and was deleted", id)
			os.Remove(w.changeFile(id))
		case err != nil:
			return nil, err
		default:
			for r.first != 0 && len(history) > 0 && history[len(history)-1].ID >= r.first {
				os.Remove(w.changeFile(history[len(history)-1].ID))
				history = history[:len(history)-1]
			}
			history = append(history, r)
		}
	}
	return history, nil
}

// contentsInUse also returns about how much space the workspace needs with this history.
func (w *locked) contentsInUse(history []*record) (map[string]bool, int64) {
	used, size := map[string]bool{}, w.index.live
	use := func(e entry, overhead int64) {
		if e.isHeldFile() && !used[e.content] {
			used[e.content] = true
			size += e.stamp.size + overhead
		}
	}
	for _, l := range w.index.dirs {
		for _, e := range l.entries() {
			use(e, rowSize)
		}
	}
	for _, r := range history {
		size += r.size
		overhead := int64(blockSize)
		if len(r.edits) >= packFrom {
			overhead = rowSize
		}
		for _, e := range r.edits {
			use(e.old, overhead)
			use(e.new, overhead)
		}
	}
	return used, size
}

// mergeOldest replaces the older half of the history with one change, which has the ID of the last in it.
func (w *locked) mergeOldest(ctx context.Context, history []*record) ([]*record, error) {
	n := max(2, len(history)/2)
	for i := n; i < len(history); i++ {
		if undoes := history[i].Undoes; undoes != 0 && undoes <= history[n-1].ID {
			n = i + 1 // an undo stays with what it undid
		}
	}
	merged := merge(history[:n])
	merged.Roots, merged.repos = w.roots, w.describeRepos(ctx, merged.edits)
	rest := history[n:]
	if err := w.saveRecord(w.changeFile(merged.ID), merged); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(merged.edits, edit.matters) {
		rest, n = slices.Concat([]*record{merged}, rest), n-1
		w.notify("to save space the oldest changes were merged into one, and can only be undone together")
	}
	for _, r := range history[:n] {
		if err := w.store.beforeStep(); err != nil {
			return nil, err
		}
		os.Remove(w.changeFile(r.ID))
	}
	return rest, nil
}

// merge leaves out what a person changed, so undoing the result keeps the person's last version of each such path.
func merge(records []*record) *record {
	last := records[len(records)-1]
	merged := &record{Change: Change{ID: last.ID, Time: last.Time}, first: records[0].ID}
	edits := map[string]edit{}
	for _, r := range records {
		switch {
		case r.Kind == Outside:
		case merged.Merged == 0 && r.Kind != Undo:
			merged.Kind, merged.Session = r.Kind, r.Session
		case r.Kind != merged.Kind:
			merged.Kind, merged.Session = Mixed, ""
		case r.Session != merged.Session:
			merged.Session = ""
		}
		if r.Kind != Outside {
			merged.Merged += max(r.Merged, 1)
		}
		for _, e := range r.edits {
			earlier, ok := edits[e.path]
			switch {
			case r.Kind == Outside && e.role() != gitObject:
				delete(edits, e.path)
				for path := parentOf(e.path); edits[path].new.typ == folder && edits[path].old.typ != folder; {
					delete(edits, path)
					path = parentOf(path)
				}
				continue
			case ok:
				e.old, e.movedIn = earlier.old, earlier.old.typ == absent && (earlier.movedIn || e.movedIn)
			}
			e.from, e.movedIn = "", e.movedIn && e.new.typ != absent
			edits[e.path] = e
		}
	}
	maps.DeleteFunc(edits, func(_ string, e edit) bool { return !changed(e.old, e.new) })
	merged.edits = slices.Collect(maps.Values(edits))
	sortEdits(merged.edits)
	return merged
}

// forget deletes the index first, so that a kill leaves none whose contents are gone, and the lock last.
func (w *locked) forget() error {
	w.index.reset()
	if err := os.Remove(w.file(indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range []string{changesDir, objectsDir} {
		if err := os.RemoveAll(filepath.Join(w.dir, name)); err != nil {
			return err
		}
	}
	files, err := os.ReadDir(w.dir)
	for _, file := range files {
		if file.Name() != lockFile {
			err = errors.Join(err, os.Remove(w.file(file.Name())))
		}
	}
	os.Remove(w.file(lockFile))
	os.Remove(w.dir) // unless another process has begun anew
	return err
}
