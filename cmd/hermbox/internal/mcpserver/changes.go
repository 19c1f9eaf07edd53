package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

const (
	changesHelp = "Show what this session's last command or file tool changed in the workspace, or an earlier " +
		"change by its id, or list them."
	undoHelp = "Take back what this session's last command or file tool changed in the workspace. Repeat it to go " +
		"further back. It changes nothing if a file has been changed since. To take an undo back, give its id."

	// A model is given this many changes in a list, and this many paths of one.
	maxChanges, maxChangedPaths = 20, 200
)

type changesInput struct {
	ID    int      `json:"id,omitempty" jsonschema:"A change's id, from a result or the list. Without it, the last."`
	Diff  bool     `json:"diff,omitempty" jsonschema:"Also give the lines that changed."`
	Paths []string `json:"paths,omitempty" jsonschema:"Give the lines of these paths only."`
	List  bool     `json:"list,omitempty" jsonschema:"List the latest changes, newest first."`
	Place
}

type undoInput struct {
	ID   int      `json:"id,omitempty" jsonschema:"A change's id. Without it, the last that is not undone."`
	Keep []string `json:"keep,omitempty" jsonschema:"Paths to leave as they are, such as those of a conflict."`
	Place
}

type changesOutput struct {
	Changes []runtime.Change `json:"changes"`
}

// changeQuery keeps a model to its own work. Anybody can name a session, so in a named one that is only
// what came after this connection first used it.
func (s *server) changeQuery(place Place, id int) (runtime.ChangeQuery, error) {
	_, err := s.sessionOf(place)
	query := runtime.ChangeQuery{Backend: place.Backend, ID: id, Session: cmp.Or(place.Session, s.session)}
	if joined, ok := s.joined.Load(query.Session); ok && query.Session != s.session {
		query.Since = joined.(time.Time)
	}
	query.Session = cmp.Or(query.Session, runtime.DefaultSession)
	return query, err
}

func (s *server) changes(
	ctx context.Context, _ *mcp.CallToolRequest, in changesInput,
) (*mcp.CallToolResult, *changesOutput, error) {
	query, err := s.changeQuery(in.Place, in.ID)
	if err != nil {
		return nil, nil, explain(err)
	}
	if in.List {
		query.Limit = maxChanges
		list, err := s.runtime.Changes(ctx, query)
		return nil, &changesOutput{list}, explain(err)
	}
	query.Diff, query.Paths = in.Diff || len(in.Paths) > 0, in.Paths
	return s.replyWithChange(s.runtime.Change(ctx, query))
}

func (s *server) undo(
	ctx context.Context, _ *mcp.CallToolRequest, in undoInput,
) (*mcp.CallToolResult, *changesOutput, error) {
	query, err := s.changeQuery(in.Place, in.ID)
	if err != nil {
		return nil, nil, explain(err)
	}
	query.Keep = in.Keep
	return s.replyWithChange(s.runtime.Undo(ctx, query))
}

func (s *server) replyWithChange(change runtime.Change, err error) (*mcp.CallToolResult, *changesOutput, error) {
	if err != nil {
		return nil, nil, explain(err)
	}
	limit, err := s.maxBytes()
	if err != nil {
		return nil, nil, explain(err)
	}
	change.Paths = change.Paths[:min(len(change.Paths), maxChangedPaths)]
	if len(change.Diff) > limit {
		change.Notices = append(change.Notices,
			fmt.Sprintf("the diff has %d bytes and was cut; ask for fewer paths", len(change.Diff)))
		change.Diff = change.Diff[:plaintext.CharacterStart(change.Diff, limit)]
	}
	s.masked.remember(change.Diff)
	return nil, &changesOutput{[]runtime.Change{change}}, nil
}
