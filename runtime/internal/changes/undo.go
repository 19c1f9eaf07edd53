package changes

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// ErrConflict is matched by the error for an undo that would overwrite a later change.
var ErrConflict = errors.New("the paths have changed since")

// Undo takes back the change that the query picks, and returns the change that this makes.
func (h *History) Undo(ctx context.Context) (Change, error) {
	if h.unrecorded != nil && h.query.ID == 0 && !h.query.Redo {
		// The last change that is known may be an earlier command's.
		return Change{}, abi.Errorf(abi.Invalid, "the latest changes are not recorded: %s",
			policy.WithHint(h.unrecorded)).WithHint("mend that and try again, or name a change by its number")
	}
	c, err := h.pick(ctx, func(c checkpoint.Change) bool {
		if h.query.Redo {
			return kindOf(c) == Undo && !c.Undone && !h.isRedo(c)
		}
		return kindOf(c) != Undo && !c.Undone && !kindOf(c).MayBeAPersons()
	})
	if err != nil {
		return Change{}, err
	}
	var undone checkpoint.Undone
	if err = h.checkUndo(c); err == nil {
		undone, err = h.restore(ctx, c)
	}
	h.log(c, undone.Change, err)
	if conflict, ok := errors.AsType[*checkpoint.ConflictError](err); ok {
		err = errs.Mark(abi.Errorf(abi.Denied, "%w", conflict).WithHint("%s", h.conflictHint()), ErrConflict)
	}
	if err != nil {
		return Change{}, err
	}
	for _, kept := range undone.Kept[:min(len(undone.Kept), maxListed)] {
		h.notices.Addf("%s was not put back as it was (%s)", kept.Path, kept.Reason)
	}
	if more := len(undone.Kept) - maxListed; more > 0 {
		h.notices.Addf("nor were %d more paths", more)
	}
	return h.withNotices(h.describe(undone.Change)), nil
}

// isRedo reports whether an undo brought a change back.
func (h *History) isRedo(undo checkpoint.Change) bool {
	i := slices.IndexFunc(h.changes, func(c checkpoint.Change) bool { return c.ID == undo.Undoes })
	return i >= 0 && kindOf(h.changes[i]) == Undo && !h.isRedo(h.changes[i])
}

func (h *History) checkUndo(c checkpoint.Change) error {
	isOwn := slices.Contains([]Kind{Command, Job, Write, Undo}, kindOf(c)) && c.Merged == 0
	if h.query.Session != "" && !isOwn {
		return abi.Errorf(abi.Denied, "change %d may hold the work of the user or of another session", c.ID).
			WithHint("the user can take it back with `hermbox undo %d`", c.ID)
	}
	return nil
}

// restore has the jail's rules hold for what it writes, since commands chose that.
func (h *History) restore(ctx context.Context, c checkpoint.Change) (undone checkpoint.Undone, err error) {
	request := checkpoint.UndoRequest{
		ID: c.ID, Cause: checkpoint.Cause{Kind: checkpoint.Undo, Session: h.session(), Text: c.Text},
	}
	for _, name := range h.query.Keep {
		if !filepath.IsAbs(name) {
			name = filepath.Join(h.setup.Roots[0], name)
		}
		request.Keep = append(request.Keep, filepath.Clean(name))
	}
	// A linked worktree whose .git file is gone no longer leads to its repository.
	scope, then := protect.ScopeOf(h.target.Spec.Access), h.setup
	if len(then.Roots) == 1 && len(c.Roots) > 1 {
		then.Roots, scope.Roots = c.Roots, append(scope.Roots, c.Roots[1:]...)
	}
	write := func() (err error) {
		undone, err = then.open(nil).Undo(ctx, request)
		return err
	}
	if h.target.Location == sandbox.Jail {
		var notices []string
		notices, err = protect.Guard(scope, write)
		h.notices.Add(notices...)
	} else {
		err = write()
	}
	// The recorder must watch the folders that have come back.
	h.setup = then
	_ = h.scan(context.WithoutCancel(ctx)) // the next command meets the same error
	return undone, err
}

func (h *History) conflictHint() string {
	if h.query.Session != "" {
		return "undo this session's later changes first, or give those paths in keep to undo all the rest"
	}
	return "`--keep PATH` undoes all the rest; or first undo the later changes, which `hermbox changes --list` shows"
}

func (h *History) log(c, undo checkpoint.Change, err error) {
	entry := logfile.Entry{
		Kind: string(Undo), Backend: h.target.Name, Session: h.query.Session, Command: c.Text,
		Path: h.setup.Roots[0], Status: "ok", Reason: fmt.Sprint("change ", c.ID),
	}
	if err != nil {
		entry.Status, entry.Reason = "error", policy.WithHint(err)
	} else {
		entry.Undoes, entry.Changed = c.ID, &logfile.Changed{ID: undo.ID, Paths: []string{}, Count: len(undo.Paths)}
	}
	h.target.Policy.Log(entry)
}
