package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// maxDepth bounds the directories that are open at once. A deeper folder counts as unreadable.
const maxDepth = 1024

func parallelism() int { return min(runtime.GOMAXPROCS(0), 8) }

// A scope says what a scan looks at.
type scope struct {
	everything bool
	dirty      []string
	skip       []string
	rejudge    bool  // ask again whether each folder is ignored. Otherwise one that exists stays as it was.
	distrust   bool  // ask again whether each path is hidden or too large, and whether its copy is there
	allObjects bool  // look at each of git's loose objects
	openNew    bool  // something new is read even if it was made unreadable, since no person did that
	afterUndo  bool  // dirty has all that the history holds and the index lacks
	frugal     bool  // as in [indexState]
	quiet      int64 // the time of quietFile: what is new but was made earlier has been moved in
}

// An update is a directory that differs from its listing in the index.
type update struct {
	path         string
	listing      listing
	old, entries []entry
	listed       bool // it had a listing
	known        bool // as in [place]
	replaced     bool // likewise
	dropped      bool // it is no longer covered
}

// A scanner finds the directories that differ from the index. It reads no file, so that a tree that is too large is
// refused quickly.
type scanner struct {
	*locked
	scope
	ctx     context.Context
	began   time.Time
	isDirty map[string]bool
	toward  map[string][]string // for a directory, those in it that are dirty or lead to one that is
	workers chan struct{}

	seen        atomic.Int64
	sawHardLink atomic.Bool
	mu          sync.Mutex
	updates     []*update
	room        backupRoom
}

func (w *locked) newScanner(ctx context.Context, scope scope) *scanner {
	s := &scanner{
		locked: w, scope: scope, ctx: ctx, began: time.Now(), isDirty: map[string]bool{}, toward: map[string][]string{},
		workers: make(chan struct{}, 2*parallelism()),
	}
	onTheWay := map[string]bool{}
	for _, path := range scope.dirty {
		root := rootOf(w.roots, path)
		if root == "" {
			continue
		}
		for path != root && w.index.dirs[path].stamp == (stamp{}) {
			path = parentOf(path)
		}
		s.isDirty[path] = true
		for ; !onTheWay[path]; path = parentOf(path) {
			onTheWay[path] = true
			if path == root {
				break
			}
			parent, name := split(path)
			s.toward[parent] = append(s.toward[parent], name)
		}
	}
	return s
}

func (s *scanner) leadsToDirty(path string) bool { return s.isDirty[path] || s.toward[path] != nil }

// scan goes through the roots, which are the entries of "".
func (s *scanner) scan() error {
	old := s.index.dirs[""].entries()
	var entries []entry
	for _, root := range slices.Sorted(slices.Values(s.roots)) {
		was, _ := find(old, root)
		now, err := s.scanRoot(root, was)
		if err != nil {
			return err
		}
		if now.typ == folder {
			entries = append(entries, now)
		}
	}
	if !slices.Equal(old, entries) {
		s.updates = append(s.updates, &update{old: old, entries: entries, listing: listing{partial: true}})
	}
	return nil
}

func (s *scanner) scanRoot(root string, was entry) (entry, error) {
	t := tree{roots: s.roots}
	defer t.close()
	d, now, err := t.stat(root)
	if err == nil && now.typ == folder {
		now, err = s.scanFolder(&place{dir: d, everything: s.everything}, root, was, now, false)
	}
	if err == nil && root == s.roots[0] && (now.typ != folder || now.omitted != "") {
		err = abi.Errorf(abi.Invalid, "the workspace %s is missing, unreadable or behind a link", root)
	}
	if gone(err) || errors.Is(err, errRaced) {
		now, err = was, nil
	}
	now.name = root
	return now, err
}

// scanFolder looks into the folder at path, which is in p, and returns its entry.
func (s *scanner) scanFolder(p *place, path string, was, now entry, isNew bool) (entry, error) {
	old, listed := s.index.dirs[path]
	own := now.stamp
	now.stamp, now.attributes = stamp{inode: own.inode}, was.attributes
	child := &place{
		path: path, mode: now.mode, depth: p.depth + 1, repo: p.repo, locked: p.locked, movedIn: now.movedIn,
		known:      isNew || listed && !old.partial,
		everything: p.everything || !listed || was.stamp.inode != own.inode,
	}
	if p.path != "" {
		child.parent = p
		child.partial = s.leavesOut(p, path, was)
	}
	if child.partial {
		// A new folder is often given the inode of a deleted one.
		now.omitted, now.stamp.mtime = Ignored, p.dir.born(now.name)
		child.backsUp = s.backsUp(p, path, was, now)
		now.backedUp = child.backsUp
		child.replaced = p.replaced || was.backedUp && now.backedUp && !was.sameFile(now)
		child.known = child.known || child.replaced
		child.everything = child.everything || child.replaced || now.backedUp && !was.backedUp
	}
	if child.partial && !child.backsUp {
		if !listed && was.omitted == Ignored && !s.rejudge {
			return now, nil
		}
		if (!listed || s.rejudge) && len(s.trackedIn(p, path)) == 0 {
			s.add(&update{path: path, dropped: true})
			return now, nil
		}
	}
	visit := func() (err error) {
		if child.dir, err = p.dir.open(now.name); err != nil {
			return err
		}
		defer child.dir.close()
		if own != old.stamp {
			now.attributes = readAttributes(int(child.dir))
		}
		return s.visit(child, old, own)
	}
	var err error
	switch {
	case child.depth > maxDepth:
		err = fs.ErrPermission
	case now.lacks(0o500) && (listed || isNew && s.openNew):
		if was.stamp == own && now.mode&0o100 == 0 && !s.distrust {
			return was, nil // nobody could get in
		}
		child.locked, child.everything = true, true
		err = s.modes.during(p.dir, path, now, 0o500, visit)
		if after, _ := p.dir.stat(now.name); !child.partial {
			now.stamp = after.stamp
		}
	case child.everything || own != old.stamp || s.leadsToDirty(path):
		err = visit()
	case child.partial && s.rejudge && (!child.backsUp || len(s.trackedIn(p, path)) > 0):
		err = visit()
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		now.omitted = Unreadable
		s.add(&update{path: path, dropped: true})
	case gone(err):
		return was, errRaced
	case err != nil:
		return now, err
	}
	return now, nil
}

// errRaced says that a name changed while it was looked at, or is to be skipped. It is left for the next scan.
var errRaced = errors.New("changed during the scan")

// leavesOut reports whether the folder at path is ignored. One that existed is not judged again in the scan that
// follows a command, which could otherwise hide a loss by editing a .gitignore.
func (s *scanner) leavesOut(p *place, path string, was entry) bool {
	switch {
	case was.typ == folder && was.omitted != Unreadable && !s.rejudge:
		return was.omitted == Ignored
	case p.partial:
		_, name := split(path)
		return !has(p.followed, name) || len(s.trackedIn(p, path)) > 0 // or it is tracked itself, as a submodule is
	case p.repo > 0 && within(s.roots[0], path[:p.repo]):
		return roleOf(path, p.repo) == notGit && isCheckout(p.dir, path) // a worktree beside the workspace
	case p.repo > 0 || strings.HasSuffix(path, "/.git"):
		return false
	}
	return s.ignores(p, path, true) || s.frugal && s.ignores(p, join(path, "\x00"), false) // as data/* does
}

func isCheckout(parent dir, path string) bool {
	_, name := split(path)
	d, err := parent.open(name)
	if err != nil {
		return false
	}
	defer d.close()
	return d.holds(".git")
}

// visit looks at a directory whose stamp is own, or only passes through it.
func (s *scanner) visit(p *place, old listing, own stamp) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if p.everything || own != old.stamp || s.isDirty[p.path] || s.rejudge {
		return s.list(p, old, own)
	}
	var next []entry
	for _, name := range s.toward[p.path] {
		e, _ := p.dir.stat(name)
		l := s.index.dirs[join(p.path, name)]
		if e.typ != folder || e.stamp.inode != l.stamp.inode || e.mode != l.mode || e.lacks(0o500) || l.partial ||
			e.stamp.ctime != l.stamp.ctime && e.stamp.ctime != e.stamp.mtime { // which setting an attribute does
			return s.list(p, old, own) // its entry here may have changed
		}
		next = append(next, e)
	}
	p.repo, p.checkout = old.repo, old.checkout
	for _, e := range next {
		if _, err := s.scanFolder(p, join(p.path, e.name), e, e, false); err != nil && !errors.Is(err, errRaced) {
			return err
		}
	}
	return nil
}

func (s *scanner) add(u *update) {
	if _, listed := s.index.dirs[u.path]; u.dropped && !listed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.updates = append(s.updates, u)
}

func (s *scanner) tooManyFiles() error {
	return failure(ErrTooLarge, abi.LimitExceeded, hintTooLarge, "%v: it has more than %d files",
		ErrTooLarge, s.limits.Files)
}

const hintTooLarge = "name its largest folders in .gitignore"

// firstError keeps the first of several goroutines' errors. Any other takes the place of errRaced.
type firstError struct {
	first atomic.Pointer[error]
	raced atomic.Bool
}

func (f *firstError) add(err error) {
	if errors.Is(err, errRaced) {
		f.raced.Store(true)
	} else if err != nil {
		f.first.CompareAndSwap(nil, new(err))
	}
}

func (f *firstError) fatal() bool { return f.first.Load() != nil }

func (f *firstError) err() error {
	switch {
	case f.fatal():
		return *f.first.Load()
	case f.raced.Load():
		return errRaced
	}
	return nil
}
