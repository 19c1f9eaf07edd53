package checkpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/hermbox/hermbox/abi"
)

// An UndoRequest names a change to take back.
type UndoRequest struct {
	// ID 0 is the newest change that is not yet undone, not an undo and not made between commands. With Redo it is
	// the newest undo.
	ID   int
	Redo bool
	// Keep has absolute paths that stay as they are, with all that is under them.
	Keep []string
	// Cause is stored with the undo, under the kind [Undo].
	Cause Cause
}

// keeps is also true of a new folder that has a kept path in it.
func (r UndoRequest) keeps(e edit) bool {
	isNewFolder := e.new.typ == folder && e.old.typ == absent
	return slices.ContainsFunc(r.Keep, func(kept string) bool {
		return within(e.path, kept) || isNewFolder && within(kept, e.path)
	})
}

// Undone is what an undo did.
type Undone struct {
	Target Change     // what was taken back
	Change Change     // the undo itself
	Kept   []Omission // what could not be restored, or was not removed
}

// Undo takes back one change, wholly or not at all. It first records what changed since the last checkpoint as made
// between commands. A path that has changed since gives a [ConflictError].
func (w *Workspace) Undo(ctx context.Context, request UndoRequest) (undone Undone, err error) {
	err = w.withLock(ctx, func(w *locked) error {
		undone, err = w.undo(ctx, request)
		return err
	})
	return undone, err
}

func (w *locked) undo(ctx context.Context, request UndoRequest) (Undone, error) {
	target, err := w.target(request)
	if err != nil {
		return Undone{}, err
	}
	// The undo checks each path itself, so it can go on without this.
	_, err = w.update(ctx, scope{everything: true, allObjects: true}, Scan{})
	if err != nil && !errors.Is(err, ErrTooLarge) && !errors.Is(err, ErrNoSpace) {
		return Undone{}, err
	}
	target.edits = slices.DeleteFunc(target.edits, request.keeps)
	plan, err := w.plan(ctx, target)
	if err != nil {
		return Undone{}, err
	}
	if len(plan.conflicts) > 0 {
		return Undone{}, conflictError(&ConflictError{ID: target.ID, Conflicts: plan.conflicts})
	}
	request.Cause.Kind = Undo
	r := w.newRecord(ctx, request.Cause, plan.edits())
	r.Undoes, r.redo = target.ID, target.Kind == Undo && !target.redo
	target.Undone = true
	undone := Undone{Target: w.present(target), Change: w.present(r), Kept: plan.kept}
	return undone, w.apply(ctx, r)
}

func (w *locked) target(request UndoRequest) (*record, error) {
	r, err := w.findRecord(request.ID, func(r *record) bool {
		return !r.Undone && r.Kind != Outside && !r.redo && (r.Kind == Undo) == request.Redo
	})
	switch {
	case errors.Is(err, ErrNoChange) && request.ID == 0:
		return nil, failure(ErrNoChange, abi.Invalid, "", "there is nothing to undo in this workspace")
	case err != nil:
		return nil, err
	case r.Undone:
		return nil, failure(ErrNoChange, abi.Invalid, "", "change %d is already undone", r.ID)
	}
	return r, nil
}

func conflictError(err *ConflictError) error {
	err.Conflicts = slices.Compact(err.Conflicts)
	return abi.Errorf(abi.Invalid, "%w", err).
		WithHint("undo the later changes to these paths first, or put the paths back as the change left them")
}
