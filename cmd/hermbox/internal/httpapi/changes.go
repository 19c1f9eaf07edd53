package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

type undoRequest struct {
	// ID is left out for the last change that is not undone.
	ID        int     `json:"id,omitempty"`
	Redo      bool    `json:"redo,omitempty"`
	Backend   string  `json:"backend,omitempty"`
	Workspace *string `json:"workspace,omitempty" doc:"Another project than the server's own."`
	// Keep names paths to leave as they are.
	Keep []string `json:"keep,omitempty"`
	// Session allows only what that session alone did. Always give it for a model.
	Session *string `json:"session,omitempty"`
}

const historyQuery = "backend session workspace"

func changeQuery(r *http.Request) runtime.ChangeQuery {
	values := r.URL.Query()
	query := runtime.ChangeQuery{Backend: values.Get("backend"), Workspace: values.Get("workspace")}
	if values.Has("session") {
		query.Session = cmp.Or(values.Get("session"), runtime.DefaultSession) // as in an undo
	}
	return query
}

func (s *Server) listChanges(r *http.Request) ([]runtime.Change, error) {
	limit, err := count(r, "limit", 100)
	if err != nil {
		return nil, err
	}
	query := changeQuery(r)
	query.Limit = int(min(limit, 1<<30))
	all, err := s.runtime.Changes(r.Context(), query)
	return all, withChangeStatus(err)
}

func (s *Server) showChange(r *http.Request) (change runtime.Change, err error) {
	query := changeQuery(r)
	if query.Diff, err = boolean(r, "diff"); err != nil {
		return change, err
	}
	if path := r.URL.Query().Get("path"); path != "" {
		query.Diff, query.Paths = true, []string{path}
	}
	if id := r.PathValue("id"); id != "last" {
		if query.ID, err = strconv.Atoi(id); err != nil || query.ID < 1 {
			return change, abi.Errorf(abi.Invalid, "%.40q is not the id of a change", id).
				WithHint("give a number from GET /v1/changes, or last")
		}
	}
	change, err = s.runtime.Change(r.Context(), query)
	return change, withChangeStatus(err)
}

func (s *Server) undo(ctx context.Context, in undoRequest) (runtime.Change, error) {
	query := runtime.ChangeQuery{Backend: in.Backend, ID: in.ID, Redo: in.Redo, Keep: in.Keep}
	if in.Workspace != nil {
		// A caller's unset variable must not undo a change in the server's own project.
		if query.Workspace = *in.Workspace; query.Workspace == "" {
			return runtime.Change{}, abi.Errorf(abi.Invalid, "the workspace is empty").
				WithHint("leave it out to use the server's own")
		}
	}
	if in.Session != nil {
		// An empty one must not come to mean every session.
		query.Session = cmp.Or(*in.Session, runtime.DefaultSession)
	}
	change, err := s.runtime.Undo(ctx, query)
	return change, withChangeStatus(err)
}

func withChangeStatus(err error) error {
	switch {
	case errors.Is(err, runtime.ErrNoChange):
		return withStatus(http.StatusNotFound, err)
	case errors.Is(err, runtime.ErrConflict):
		return withStatus(http.StatusConflict, err)
	}
	return err
}
