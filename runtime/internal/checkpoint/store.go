package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
)

// format is the version of everything in a workspace's directory.
const format = 1

// A workspace's directory in the store holds these.
const (
	infoFile    = "workspace.json"
	lockFile    = "lock"
	indexFile   = "index"
	changesDir  = "changes"
	objectsDir  = "objects"
	quietFile   = "quiet"        // checkpoints have seen all that was made before its time
	refusalFile = "refusal.json" // why the last checkpoint could not be taken
	modesFile   = "modes"        // see [modes]
	stagingFile = "undo.staging" // see journal.go
	readyFile   = "undo.ready"
)

// A Store keeps the checkpoints of any number of workspaces, in a directory that commands must not reach.
type Store struct {
	dir    string
	limits Limits
	boot   string // a new one has the stored copies checked, since a power cut may have emptied the latest
	// beforeStep runs before each write whose interruption matters. Tests fail or stop there.
	beforeStep func() error
}

// NewStore opens nothing.
func NewStore(dir string, limits Limits) *Store {
	return &Store{dir: dir, limits: limits.withDefaults(), boot: bootID(), beforeStep: func() error { return nil }}
}

// A Workspace is safe for concurrent use. It keeps its index in memory, so a process that lasts should keep it.
type Workspace struct {
	store    *Store
	limits   Limits
	options  Options
	roots    []string
	dir      string
	settings string

	turn  chan struct{} // guards what follows
	index *index
	// recorded is when this process last began a checkpoint under the lock, unless that failed.
	recorded time.Time
}

type workspaceInfo struct {
	Roots []string `json:"roots"`
	Size  int64    `json:"size"` // about
}

// Workspace opens nothing. The options must have a root.
func (s *Store) Workspace(options Options) *Workspace {
	w := &Workspace{store: s, limits: s.limits, options: options, turn: make(chan struct{}, 1)}
	for _, root := range options.Roots {
		root = filepath.Clean(root)
		if rootOf(w.roots, root) == "" {
			w.roots = append(w.roots, root)
		}
	}
	w.settings = digest(fmt.Sprintf("%q %q %v %q", w.roots, options.HiddenKey, s.limits, s.boot))
	w.setDir(filepath.Join(s.dir, digest(w.roots[0])))
	return w
}

func (w *Workspace) setDir(dir string) {
	w.dir = dir
	w.index = &index{path: w.file(indexFile), checkFormat: func() error {
		_, err := statefile.Load[workspaceInfo](w.file(infoFile), format)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
			return w.saveInfo(0)
		}
		return err
	}}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func (w *Workspace) file(name string) string { return w.dir + "/" + name }

func (w *Workspace) saveInfo(size int64) error {
	return statefile.Save(w.file(infoFile), format, workspaceInfo{w.roots, size})
}

func (w *Workspace) hidden(path string) bool {
	return within(path, w.store.dir) || w.options.Hidden != nil && w.options.Hidden(path)
}

// shown returns a path as callers see it.
func (w *Workspace) shown(path string) string {
	if path == w.roots[0] {
		return "."
	}
	return strings.TrimPrefix(path, w.roots[0]+"/")
}

// locked is a workspace while its lock is held.
type locked struct {
	*Workspace
	objects *objects
	modes   *modes
	notices []string
}

// withLock runs work on an index that is up to date, after finishing what a killed process left.
func (w *Workspace) withLock(ctx context.Context, work func(*locked) error) error {
	return w.withLockBy(ctx, ctx, work)
}

// withLockBy waits for other processes only until wait is done.
func (w *Workspace) withLockBy(ctx, wait context.Context, work func(*locked) error) (err error) {
	if !supported {
		return failure(ErrUnsupported, abi.Unsupported, "", "%v", ErrUnsupported)
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { err = explainFullDisk(err) }()
	unlock, err := statefile.Lock(wait, w.file(lockFile))
	if err != nil {
		return err
	}
	defer unlock()
	l := &locked{
		Workspace: w, objects: openObjects(w.file(objectsDir)),
		modes: &modes{log: w.file(modesFile), due: map[string]uint32{}},
	}
	defer l.objects.close()
	if err := w.index.refresh(); err != nil {
		return err
	}
	if err = l.recover(ctx); err == nil {
		err = work(l)
	}
	l.modes.restore(w.roots)
	return err
}

func explainFullDisk(err error) error {
	if diskFull(err) && !errors.Is(err, ErrNoSpace) {
		return failure(ErrNoSpace, abi.LimitExceeded, hintNoSpace, "%v: %w", ErrNoSpace, err)
	}
	return err
}

const hintNoSpace = "free some space on the disk"
