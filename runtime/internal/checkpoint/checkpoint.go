// Package checkpoint records how a workspace changes, and takes changes back.
//
// Call [Workspace.Record] before and after whatever may write the workspace, and [Workspace.Undo] to reverse what one
// such call found. Each method locks the workspace against other processes for its own length only.
//
// The workspace is assumed hostile. It is reached one name at a time from open directories, so no link is followed,
// even one that is planted meanwhile. Nothing in it is run, and a repository is restored as plain files.
//
// Contents, modes, links and empty folders are held, and 4 KB of each one's extended attributes. A hard link comes
// back as one if the file has another name that is held. Sockets and FIFOs do not come back.
//
// The store survives a killed process. It does not wait for the disk, so a power cut may damage its latest part. That
// is never restored, and the first checkpoint of each boot copies it again.
//
// Beyond 1,000 changes, or when the store is full, changes older than a day go first, then earlier versions of the
// largest files that commands made, and then the oldest changes are merged. An undo leaves large new files in place
// once it has copied 1 GB of them for a redo.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
)

// The errors that callers tell apart. They come wrapped in an [abi.Error].
var (
	ErrTooLarge    = errors.New("the workspace is too large for a checkpoint")
	ErrNoSpace     = errors.New("there is not enough space")
	ErrUnsupported = errors.New("checkpoints are not available on this system")
	ErrNoChange    = errors.New("no such change")
)

func failure(sentinel error, kind abi.Kind, hint, format string, args ...any) error {
	return errs.Mark(abi.Errorf(kind, format, args...).WithHint("%s", hint), sentinel)
}

// Limits bound a store. A zero field has its default.
type Limits struct {
	FileSize  int64         // larger files are left out: 50 MB
	Files     int64         // the most files and folders in a workspace: 200,000
	TreeSize  int64         // the most bytes held of a workspace: 2 GB
	StoreSize int64         // all workspaces with their history: 5 GB
	Changes   int           // beyond this many in a workspace, the oldest are merged: 1,000
	Age       time.Duration // older changes, and workspaces unused for as long, are deleted: 14 days
}

// maxKept takes the place of [Limits.FileSize] for git's objects, and for the files that an undo is about to replace.
const maxKept = 1 << 30

func (l Limits) withDefaults() Limits {
	return Limits{
		FileSize:  cmp.Or(l.FileSize, 50<<20),
		Files:     cmp.Or(l.Files, 200_000),
		TreeSize:  cmp.Or(l.TreeSize, 2<<30),
		StoreSize: cmp.Or(l.StoreSize, 5<<30),
		Changes:   cmp.Or(l.Changes, 1000),
		Age:       cmp.Or(l.Age, 14*24*time.Hour),
	}
}

// Options describe a workspace.
type Options struct {
	// Roots are absolute and lead through no link. The first is the workspace. Others hold its repository,
	// and may lie around it.
	Roots []string
	// Hidden picks the paths that are neither read, stored, shown nor written. It is called concurrently, for what is
	// new or changed, and for everything once HiddenKey has changed.
	Hidden    func(path string) bool
	HiddenKey string
	// OnDir is called, concurrently, before each covered directory is read. A watcher starts to watch it there.
	OnDir func(path string)
}

// A Kind says what made a change.
type Kind string

// The kinds of change. Callers may add their own.
const (
	Outside  Kind = "" // found between commands, so a person's. It is undone only when named.
	Command  Kind = "command"
	Job      Kind = "job"
	FileTool Kind = "file"
	Undo     Kind = "undo"
	Mixed    Kind = "mixed" // merged from changes of several kinds
)

// A Cause is stored with a change as it is given, so it must hold no secret.
type Cause struct {
	Kind    Kind
	Session string
	Text    string
	Job     string
}

// A Change is the difference between two checkpoints.
type Change struct {
	ID   int
	Time time.Time
	Cause
	Undoes int  // the change that this one took back
	Undone bool // whether it is taken back now
	Merged int  // how many old changes were merged into this one, to save space
	Paths  []PathChange
	Roots  []string // as they were when it was recorded
}

// An Action is what happened to a path.
type Action string

// The actions.
const (
	Added    Action = "added"
	Modified Action = "modified"
	Deleted  Action = "deleted"
)

// A PathChange is one path in a change. A git directory counts as one, and its Note says what happened in it.
type PathChange struct {
	Path    string // relative to the first root, or absolute if outside it. It may hold any byte.
	Action  Action
	Dir     bool
	Note    string
	LeftOut Reason // why an undo does not cover it, if it does not
}

// A Reason says why something is not held.
type Reason string

// The reasons.
const (
	Ignored        Reason = "ignored folder"
	TooLarge       Reason = "too large"
	Dropped        Reason = "dropped to save space"
	Unreadable     Reason = "unreadable"
	Hidden         Reason = "hidden"
	Special        Reason = "not a regular file"
	MovedIn        Reason = "moved in from where no checkpoint is kept"
	NotInWorkspace Reason = "outside the workspace"
	BehindLink     Reason = "behind a link"
)

// An Omission is something that checkpoints leave out, or that an undo left as it was.
type Omission struct {
	Path   string // absolute
	Reason Reason
	Dir    bool
	// Ignored is set if git ignores it, and so leaves it alone too.
	Ignored bool
}

func (e entry) omission(path string, reason Reason) Omission {
	return Omission{Path: path, Reason: reason, Dir: e.typ == folder, Ignored: e.ignored || e.omitted == Ignored}
}

// A Conflict is a path that an undo may not touch.
type Conflict struct {
	Path   string // as in [PathChange]
	Reason string
}

// A ConflictError says why a change cannot be undone. Nothing was changed, unless Partly is set: then the paths
// changed at the last moment, and all others were restored.
type ConflictError struct {
	ID        int
	Conflicts []Conflict
	Partly    bool
}

func (e *ConflictError) Error() string {
	var named []string
	for _, c := range e.Conflicts {
		named = append(named, fmt.Sprintf("%q %s", c.Path, c.Reason))
	}
	if e.Partly {
		return fmt.Sprintf("change %d was undone only in part: %s", e.ID, firstFew(named))
	}
	return fmt.Sprintf("change %d cannot be undone, and nothing was changed: %s", e.ID, firstFew(named))
}

func firstFew(items []string) string {
	const most = 8
	if len(items) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
