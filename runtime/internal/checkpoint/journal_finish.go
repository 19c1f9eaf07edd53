package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

// finish takes the steps that change the workspace. Only a full disk stops it, and then it goes on at the next call.
func (j *journal) finish() error {
	j.ctx = context.WithoutCancel(j.ctx)
	if err := errors.Join(j.each(j.edits, j.moveToStage), j.each(reversed(j.edits), j.clear)); err != nil {
		return err
	}
	if err := j.each(j.edits, j.place); err != nil {
		return err
	}
	if j.skipped {
		j.discardStaged()
	}
	j.tree.close()
	j.modes.restore(j.Roots)

	if err := j.store.beforeStep(); err != nil {
		return err
	}
	return os.Rename(j.file(readyFile), j.changeFile(j.ID))
}

func reversed(edits []edit) []edit {
	edits = slices.Clone(edits)
	slices.Reverse(edits)
	return edits
}

var errChanged = errors.New("was changed meanwhile")

func (j *journal) each(edits []edit, step func(edit) error) error {
	j.tree.close()
	for _, e := range edits {
		err := step(e)
		if diskFull(err) {
			return fmt.Errorf("the undo of change %d will be finished when there is space: %w", j.Undoes, err)
		}
		j.skipped = j.skipped || err != nil
		if err != nil && !e.bookkeeping() {
			j.missed = append(j.missed, Conflict{j.shown(e.path), err.Error()})
		}
	}
	return nil
}

// moveToStage takes something that is not held out of a folder that may be about to go.
func (j *journal) moveToStage(e edit) error {
	if e.from == "" || e.new.typ == absent {
		return nil
	}
	source := tree{roots: j.Roots, modes: j.modes, need: 0o700}
	defer source.close()
	from, live, err := source.stat(e.from)
	if err != nil || live.typ != e.new.typ || live.stamp.inode != e.new.stamp.inode {
		return err
	}
	to, name, err := j.tree.parent(j.staged[e.path])
	if err = errors.Join(err, j.store.beforeStep()); err != nil {
		return err
	}
	return from.move(live.name, to, name)
}

// clear removes what a rename will not replace.
func (j *journal) clear(e edit) error {
	replaced := e.new.typ != absent && (e.old.typ == folder) == (e.new.typ == folder)
	if e.old.typ == absent || replaced || e.from != "" {
		return nil
	}
	d, live, err := j.tree.stat(e.path)
	if err != nil || live.typ == absent {
		return err
	}
	if err := j.store.beforeStep(); err != nil {
		return err
	}
	if !j.isAsPlanned(e, live) {
		if e.new.typ != absent {
			return nil // it is in place already, or place will say that it cannot be
		}
		return errChanged
	}
	delete(j.modes.due, e.path)
	return d.remove(live)
}

// place renames what was staged, or changes a mode.
func (j *journal) place(e edit) error {
	if e.new.typ == absent {
		return nil
	}
	if e.new.typ == folder && e.from == "" {
		j.modes.due[e.path] = e.new.mode
	}
	if _, inside := j.staged[parentOf(e.path)]; inside {
		return nil
	}
	d, live, err := j.tree.stat(e.path)
	if err = errors.Join(err, j.store.beforeStep()); err != nil {
		return err
	}
	if e.inPlace() {
		return j.changeMode(d, e, live)
	}
	_, name := split(j.staged[e.path])
	if staged, err := d.stat(name); err != nil || staged.typ == absent {
		if err == nil && live.typ != e.new.typ {
			return errChanged
		}
		return err
	}
	if live.typ != absent && !j.isAsPlanned(e, live) {
		return errChanged
	}
	if e.new.typ != folder {
		delete(j.modes.due, e.path)
	}
	return d.move(name, d, live.name)
}

func (j *journal) changeMode(d dir, e edit, live entry) error {
	switch {
	case live.typ == e.new.typ && live.mode == e.new.mode:
		return nil
	case live.typ == folder && (live.mode|0o700 == e.old.mode|0o700 || live.mode == e.new.mode|0o700):
		return d.chmod(live.name, e.new.mode|0o700) // the rest is due once all under it is done
	case live.typ == regular && j.isAsPlanned(e, live):
		delete(j.modes.due, e.path)
		return d.chmod(live.name, e.new.mode)
	}
	return errChanged
}
