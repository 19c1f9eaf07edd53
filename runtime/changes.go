package runtime

import (
	"context"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// docs/undo.md lists the fields of these types.
type (
	// A Change is what happened to the workspace between two checkpoints.
	Change = changes.Change
	// A ChangedPath is one path of a Change.
	ChangedPath = changes.Path
	// Changed is a Change in short, as a result has it.
	Changed = changes.Changed
	// A ChangeQuery picks a Change.
	ChangeQuery = changes.Query
)

var (
	// ErrNoChange is matched if a query picks nothing.
	ErrNoChange = changes.ErrNone
	// ErrConflict is matched if an undo would overwrite a later change.
	ErrConflict = changes.ErrConflict
)

// Change returns what the last command that changed anything did, or the change that the query names.
func (r *Runtime) Change(ctx context.Context, query ChangeQuery) (Change, error) {
	return withHistory(ctx, r, query, (*changes.History).Show)
}

// Changes lists the workspace's changes, newest first.
func (r *Runtime) Changes(ctx context.Context, query ChangeQuery) ([]Change, error) {
	return withHistory(ctx, r, query, (*changes.History).List)
}

// Undo takes a change back, and returns the change that this makes. For a model, set the query's Session.
func (r *Runtime) Undo(ctx context.Context, query ChangeQuery) (Change, error) {
	return withHistory(ctx, r, query, (*changes.History).Undo)
}

func withHistory[T any](
	ctx context.Context, r *Runtime, query ChangeQuery, f func(*changes.History, context.Context) (T, error),
) (value T, err error) {
	err = r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		history, err := r.changes.History(ctx, query, func(backend string) (sandbox.Target, error) {
			_, t, err := r.locate(p.InProject(query.Workspace), config.Call{Backend: backend}, DefaultSession, nil)
			return t, err
		})
		if err == nil {
			value, err = f(history, ctx)
		}
		return err
	})
	return value, err
}
