package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// An undo is made in two parts, and its record is the journal of both.
//
// While the record is stagingFile, everything that is to come back is written beside its place under a temporary
// name, and checked. This part needs the space, and changes nothing that was there: after a failure or a kill, what
// it wrote is deleted.
//
// Once the record is readyFile, names are only removed and renamed. After a kill the next process goes through these
// steps again, and each acts only on a path that is as the plan found it. Then the record moves to the history.

type journal struct {
	*locked
	*record
	ctx  context.Context
	tree tree
	// staged has the place of each edit that brings something back. A new folder is staged with all that is in it.
	staged map[string]string
	// otherNames has a path of each file that a hard link may be made to.
	otherNames map[sharedFile]string
	missed     []Conflict
	skipped    bool // a step failed, if only one that does not matter
}

func (w *locked) newJournal(ctx context.Context, r *record) *journal {
	j := &journal{
		locked: w, record: r, ctx: ctx, tree: tree{roots: r.Roots, modes: w.modes, need: 0o700},
		staged: map[string]string{},
	}
	for i, e := range r.edits {
		parent, name := split(e.path)
		if e.new.typ == absent || e.inPlace() {
			continue
		}
		if above, ok := j.staged[parent]; ok {
			j.staged[e.path] = join(above, name)
		} else {
			j.staged[e.path] = fmt.Sprintf("%s/.hermbox-undo-%x-%d", parent, r.Time.UnixNano(), i)
		}
	}
	return j
}

// inPlace reports whether an undo's edit needs only a chmod.
func (e edit) inPlace() bool {
	return e.old.typ == folder && e.new.typ == folder || e.old.typ == regular && e.onlyMode()
}

// apply carries out an undo.
func (w *locked) apply(ctx context.Context, r *record) error {
	j := w.newJournal(ctx, r)
	defer j.tree.close()
	if err := w.saveRecord(w.file(stagingFile), r); err != nil {
		return err
	}
	if err := j.prepare(); err != nil {
		j.abandon()
		return err
	}
	if err := j.finish(); err != nil {
		return err
	}
	var dirty []string
	for _, e := range r.edits {
		dirty = append(dirty, e.path, parentOf(e.path))
	}
	_, _ = w.update(j.ctx, scope{dirty: dirty, afterUndo: true}, Scan{}) // or the next scan brings the index up to date
	if len(j.missed) > 0 {
		return conflictError(&ConflictError{ID: r.Undoes, Conflicts: j.missed, Partly: true})
	}
	return nil
}

// recover finishes or takes back what a killed process had begun. It scans nothing, since the caller may be another
// workspace's process, which does not know what is hidden here.
func (w *locked) recover(ctx context.Context) error {
	if err := w.modes.load(); err != nil {
		return err
	}
	for _, name := range []string{stagingFile, readyFile} {
		r, err := loadRecord(w.file(name), true)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if errors.Is(err, statefile.ErrDamaged) {
			os.Remove(w.file(name))
			continue
		}
		if err != nil {
			return err
		}
		j := w.newJournal(ctx, r)
		if name == stagingFile {
			j.abandon()
		} else if err = j.finish(); err == nil {
			w.notify("an interrupted undo of change %d was finished", r.Undoes)
		}
		j.tree.close()
		if err != nil {
			return err
		}
		if len(j.missed) > 0 {
			w.notify("%v", &ConflictError{ID: r.Undoes, Conflicts: j.missed, Partly: true})
		}
	}
	w.modes.restore(w.roots)
	return nil
}

func (j *journal) prepare() error {
	j.otherNames = j.findOtherNames()
	for _, e := range j.edits {
		if err := j.stage(e); err != nil {
			return fmt.Errorf("change %d cannot be undone, and nothing was changed: restoring %q: %w",
				j.Undoes, j.shown(e.path), err)
		}
	}
	// Staging may have taken long.
	j.tree.close()
	removed := map[string]bool{}
	for _, e := range j.edits {
		if e.new.typ == absent {
			removed[strings.ToLower(e.path)] = true
		}
	}
	var conflicts []Conflict
	for _, e := range j.edits {
		if e.old.typ == absent && removed[strings.ToLower(e.path)] {
			continue // it may be the same name
		}
		if _, live, err := j.tree.stat(e.path); err != nil || !j.isAsPlanned(e, live) && !e.bookkeeping() {
			conflicts = append(conflicts, Conflict{j.shown(e.path), "is being changed"})
		}
	}
	if conflicts != nil {
		return conflictError(&ConflictError{ID: j.Undoes, Conflicts: conflicts})
	}
	if err := os.MkdirAll(j.file(changesDir), 0o700); err != nil {
		return err
	}
	if err := j.store.beforeStep(); err != nil {
		return err
	}
	return os.Rename(j.file(stagingFile), j.file(readyFile))
}

func (j *journal) stage(e edit) error {
	path, ok := j.staged[e.path]
	if !ok || e.from != "" {
		return nil
	}
	if err := errors.Join(j.ctx.Err(), j.store.beforeStep()); err != nil {
		return err
	}
	d, name, err := j.tree.parent(path)
	if err != nil {
		return err
	}
	mode := e.new.mode
	switch e.new.typ {
	case symlink:
		err = d.symlink(e.new.content, name)
	case folder:
		err, mode = d.mkdir(name), mode|0o700
	default:
		if j.stageLink(d, name, e.new) {
			return nil
		}
		err, j.otherNames[e.new.shared()] = j.stageFile(d, name, e), path
	}
	if err == nil {
		err = d.setAttributes(name, e.new.attributes)
	}
	if err != nil {
		return err
	}
	if d.chown(name, e.new.uid, e.new.gid) != nil && e.new.typ == regular {
		mode &^= 0o6000 // it must not run as this user where it ran as another
	}
	if staged, _ := d.stat(name); staged.mode == mode { // as for a link, and where modes cannot be set
		return nil
	}
	return d.chmod(name, mode)
}

func (j *journal) stageFile(d dir, name string, e edit) error {
	file, err := d.create(name)
	if err != nil {
		return err
	}
	if err := errors.Join(j.objects.copyTo(j.ctx, file, e.new.content), file.Close()); err != nil {
		return err
	}
	return d.setTime(name, j.restoredTime(e))
}

// restoredTime makes tools see that a restored file has changed.
func (j *journal) restoredTime(e edit) time.Time {
	if e.role() == gitIndex {
		return time.Unix(1, 0) // git then trusts none of the times in it
	}
	if e.new.stamp.size > j.sizeLimit(e.path, e.repo) {
		return time.Unix(0, e.new.stamp.mtime) // the change that made it knows it by this alone
	}
	now := time.Now()
	// Python, for one, compares only the size and whole seconds.
	if was := time.Unix(0, e.old.stamp.mtime); e.old.stamp.size == e.new.stamp.size && was.Unix() == now.Unix() {
		return time.Unix(now.Unix()+1, 0)
	}
	return now
}

// isAsPlanned reports whether what is at an edit's path is what the plan found there.
func (j *journal) isAsPlanned(e edit, live entry) bool {
	switch {
	case live.typ != e.old.typ:
		return false
	case live.typ == symlink:
		d, name, err := j.tree.parent(e.path)
		if err != nil {
			return false
		}
		target, _ := d.readlink(name)
		return target == e.old.content
	case live.typ != regular:
		return true
	case live.mode != e.old.mode:
		return false
	case live.stamp == e.old.stamp, e.old.omitted != "" && live.sameFile(e.old):
		return true
	case e.role() == gitIndex:
		old, _ := j.objects.read(j.ctx, e.old)
		now := j.tree.read(e.path, j.limits.FileSize)
		return string(old) == string(now) || sameStaged(old, now)
	}
	return live.stamp.size == e.old.stamp.size && j.sumAt(j.ctx, &j.tree, e.path) == e.old.content
}

// abandon deletes what was staged, and the journal.
func (j *journal) abandon() {
	j.discardStaged()
	os.Remove(j.file(stagingFile))
}

func (j *journal) discardStaged() {
	for _, e := range slices.Backward(j.edits) {
		if path, ok := j.staged[e.path]; ok && e.from == "" {
			if d, live, err := j.tree.stat(path); err == nil && live.typ != absent {
				_ = j.store.beforeStep()
				_ = d.remove(live) // one that stays shows in the next scan
			}
		}
	}
}
