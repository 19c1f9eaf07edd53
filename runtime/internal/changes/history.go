package changes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// ErrNone is matched by the error for a change that does not exist, and for nothing to undo.
var ErrNone = checkpoint.ErrNoChange

// A Query picks a change in the workspace that a backend's commands write. The zero value is the last.
type Query struct {
	// Backend stands in for terminal.backend.
	Backend string
	// Workspace is another project of this machine, and stands in for the launch directory's.
	Workspace string
	// ID names a change. Zero means the last that a command made.
	ID int
	// Diff asks for the contents that changed, of these Paths or else of all.
	Diff  bool
	Paths []string
	// Redo has an undo take back the last undo.
	Redo bool
	// Keep names files and folders that an undo leaves as they are.
	Keep []string
	// Limit is the most changes that a list has. Zero means all.
	Limit int

	// Session leaves out all that is not that session's, and lets an undo take back only what it alone
	// can have done. Always set it for a model. Since also leaves out what is older.
	Session string
	Since   time.Time
}

// A Change is what happened to a workspace between two checkpoints. Secrets in it are masked.
type Change struct {
	ID   int       `json:"id"`
	Time time.Time `json:"time"`
	// Kind is "command", "job", "run", "file" or "undo"; "shared" if another session was at work too;
	// "background" if a process that went on running may have made it, or else a person; and "outside" if no
	// sandbox can have.
	Kind    Kind   `json:"kind"`
	Session string `json:"session,omitempty"`
	// Command has a line for each, if several were running.
	Command string `json:"command,omitempty"`
	Job     string `json:"job,omitempty"`
	Undoes  int    `json:"undoes,omitempty"`
	Undone  bool   `json:"undone,omitempty"`
	// Count is how many paths changed. A list gives only a few of them.
	Count int    `json:"count"`
	Paths []Path `json:"paths"`
	// Diff is in the unified format, and may hold control characters.
	Diff    string   `json:"diff,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// A Path is one file or folder in a [Change].
type Path struct {
	// Path is from the workspace's root, and a folder's ends in a slash.
	Path string `json:"path"`
	// Action is "added", "modified" or "deleted".
	Action string `json:"action"`
	// Note tells of a new mode, or of what happened in a repository.
	Note string `json:"note,omitempty"`
	// LeftOut says why an undo does not cover the path, if it does not.
	LeftOut string `json:"left_out,omitempty"`
}

// A History is one call's view of a workspace's changes.
type History struct {
	manager   *Manager
	target    sandbox.Target
	query     Query
	setup     setup
	workspace *checkpoint.Workspace
	// changes are those that the query may see, newest first, without their paths.
	changes []checkpoint.Change
	// unrecorded is why the latest changes are missing from them, if they are.
	unrecorded error
	notices    notice.List
}

// Locate finds where a backend's commands run.
type Locate func(backend string) (sandbox.Target, error)

// History takes a checkpoint, so that what is shown or undone is up to date.
func (m *Manager) History(ctx context.Context, query Query, locate Locate) (*History, error) {
	if query.ID < 0 || query.Limit < 0 || query.ID > 0 && query.Redo {
		return nil, abi.Errorf(abi.Invalid, "the change or the limit is negative, or a change is named for a redo").
			WithHint("give a number that `hermbox changes --list` shows, or leave it out")
	}
	t, err := locate(query.Backend)
	if err != nil {
		return nil, err
	}
	if !t.Policy.Settings.Checkpoints.On {
		return nil, abi.Errorf(abi.NotConfigured, "checkpoints are off").
			WithHint("set %s to true", config.KeyCheckpoints)
	}
	none := noSuch(abi.Errorf(abi.Invalid, "there are no checkpoints on %s", t.Name).
		WithHint("they are taken in the jail, and in a container that has the workspace mounted"))
	isElsewhere := Root(t) == ""
	if isElsewhere {
		// Commands may have named the jail, whose rules must then hold for an undo too.
		if t, err = locate("jail"); err != nil || Root(t) == "" || query.Backend != "" {
			return nil, none
		}
	}
	h := &History{manager: m, target: t, query: query, setup: setupOf(t)}
	h.workspace = h.setup.open(nil)
	if err := h.load(ctx); err != nil {
		return nil, err
	}
	if isElsewhere && len(h.changes) == 0 {
		return nil, none
	}
	return h, nil
}

func (h *History) load(ctx context.Context) error {
	// Merely asking must not copy a folder in which no command has run.
	every := checkpoint.Filter{Outside: true, NoPaths: true}
	if l, err := dial(h.setup.socket()); err == nil {
		h.manager.keep(l)
	} else if known, err := h.workspace.History(ctx, every); len(known) == 0 {
		return err
	}
	if h.unrecorded = h.scan(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if h.unrecorded != nil {
		h.notices.Add("the latest changes are not recorded: " + policy.WithHint(h.unrecorded))
	}
	all, err := h.workspace.History(ctx, every)
	h.changes = slices.DeleteFunc(all, func(c checkpoint.Change) bool {
		isOthers := h.query.Session != "" && (c.Session != h.session() || kindOf(c) == Run)
		return isOthers || c.Time.Before(h.query.Since)
	})
	return err
}

func (h *History) scan(ctx context.Context) error {
	req := requestFor(sayScan, h.target)
	req.Setup = h.setup
	_, err := h.manager.ask(ctx, h.target.Policy, req)
	return err
}

// session returns the query's as it is stored, or "".
func (h *History) session() string {
	if h.query.Session == "" {
		return ""
	}
	return refOf(h.target).session(h.target.Policy.Secrets.Mask(h.query.Session))
}

func noSuch(err error) error { return errs.Mark(err, ErrNone) }

func kindOf(c checkpoint.Change) Kind { return cmp.Or(Kind(c.Kind), Outside) }

// List returns the changes, newest first.
func (h *History) List(ctx context.Context) ([]Change, error) {
	list := []Change{}
	for _, c := range h.changes[:min(len(h.changes), cmp.Or(h.query.Limit, len(h.changes)))] {
		c, err := h.workspace.Change(ctx, c.ID)
		if errors.Is(err, ErrNone) {
			continue // it has just been pruned
		} else if err != nil {
			return nil, err
		}
		change := h.describe(c)
		change.Paths = change.Paths[:min(len(change.Paths), maxListed)]
		list = append(list, change)
	}
	for _, text := range h.notices.All() {
		h.target.Policy.Warn(text)
	}
	return list, nil
}

// Show returns the change that the query picks.
func (h *History) Show(ctx context.Context) (Change, error) {
	c, err := h.pick(ctx, func(c checkpoint.Change) bool { return !kindOf(c).MayBeAPersons() })
	if errors.Is(err, ErrNone) && h.query.ID == 0 {
		c, err = h.pick(ctx, func(c checkpoint.Change) bool { return kindOf(c) == Background })
	}
	if err != nil {
		return Change{}, err
	}
	var diff string
	if h.query.Diff {
		if diff, err = h.diff(ctx, c); err != nil {
			return Change{}, err
		}
	}
	change := h.withNotices(h.describe(c))
	change.Diff = diff
	return change, nil
}

// pick returns the change that the query names, or else the newest that is wanted.
func (h *History) pick(ctx context.Context, isWanted func(checkpoint.Change) bool) (checkpoint.Change, error) {
	var passed []int
	for _, c := range h.changes {
		if c.ID == h.query.ID || h.query.ID == 0 && isWanted(c) {
			if len(passed) > 0 && h.query.ID == 0 && h.query.Session == "" && !h.query.Redo {
				h.notices.Addf("passed over change %d, which a background process may have made, or you; "+
					"name it to choose it", passed[0])
			}
			return h.workspace.Change(ctx, c.ID)
		}
		if kindOf(c) == Background && !c.Undone {
			passed = append(passed, c.ID)
		}
	}
	whose, hint := "", "`hermbox changes --list` shows all that is recorded"
	if h.query.Session != "" {
		whose, hint = " of this session's", "only the user can see and undo other changes"
	}
	switch {
	case h.query.ID != 0:
		return checkpoint.Change{}, noSuch(abi.Errorf(abi.Invalid, "there is no change %d%s", h.query.ID, whose).
			WithHint("%s", hint))
	case h.query.Redo:
		return checkpoint.Change{}, noSuch(abi.Errorf(abi.Invalid, "there is no undo%s to take back", whose).
			WithHint("%s", hint))
	case len(passed) > 0 && h.query.Session == "":
		return checkpoint.Change{}, noSuch(abi.Errorf(abi.Invalid,
			"a background process may have made change %d, or you; no command has a change left", passed[0]).
			WithHint("see it with `hermbox changes %d`, and take it back with `hermbox undo %[1]d`", passed[0]))
	}
	return checkpoint.Change{}, noSuch(abi.Errorf(abi.Invalid, "no command%s has a change left in %s",
		whose, h.setup.Roots[0]).WithHint("%s", hint))
}

// describe masks a change again, since a secret may have become known after it.
func (h *History) describe(c checkpoint.Change) Change {
	p := h.target.Policy
	change := Change{
		ID: c.ID, Time: c.Time.UTC(), Kind: kindOf(c), Job: c.Job, Undoes: c.Undoes, Undone: c.Undone,
		Session: p.Secrets.Mask(strings.Replace(c.Session, "\x00", "/", 1)), Command: p.MaskForStorage(c.Text),
		Paths: []Path{},
	}
	for _, path := range c.Paths {
		change.Paths = append(change.Paths, Path{
			Path: p.Secrets.Mask(pathName(path)), Action: string(path.Action),
			Note: p.Printable(path.Note), LeftOut: string(path.LeftOut),
		})
	}
	change.Count = len(change.Paths)
	return change
}

func (h *History) withNotices(change Change) Change {
	for _, text := range h.notices.All() {
		change.Notices = append(change.Notices, h.target.Policy.Printable(text))
	}
	return change
}
