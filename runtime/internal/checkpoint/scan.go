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
	distrust   bool  // ask again whether each path is hidden or too large
	allObjects bool  // look at each of git's loose objects
	openNew    bool  // something new is read even if it was made unreadable, since no person did that
	afterUndo  bool  // dirty has all that the history holds and the index lacks
	quiet      int64 // when the last scan between commands began, if that is of use
}

// An update is a directory that differs from its listing in the index.
type update struct {
	path         string
	listing      listing
	old, entries []entry
	listed       bool // it had a listing
	known        bool // as in [place]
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
	now.stamp = stamp{inode: own.inode}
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
	case child.everything || own != old.stamp || s.leadsToDirty(path) || child.partial && s.rejudge:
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

// errRaced says that a name changed while it was looked at. It is left for the next scan.
var errRaced = errors.New("changed during the scan")

// leavesOut reports whether the folder at path is ignored. One that existed is not judged again in the scan that
// follows a command, which could otherwise hide a loss by editing a .gitignore.
func (s *scanner) leavesOut(p *place, path string, was entry) bool {
	switch {
	case was.typ == folder && was.omitted != Unreadable && !s.rejudge:
		return was.omitted == Ignored
	case p.partial:
		return len(s.trackedIn(p, path)) > 0 // otherwise it is tracked itself, as a submodule is
	case p.repo > 0 || strings.HasSuffix(path, "/.git"):
		return false
	}
	return s.ignores(p, path)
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
		if e.typ != folder || e.stamp.inode != l.stamp.inode || e.mode != l.mode || e.lacks(0o500) || l.partial {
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

// list compares each entry of a directory with its listing.
func (s *scanner) list(p *place, old listing, own stamp) error {
	if s.options.OnDir != nil {
		s.options.OnDir(p.path)
		if e, err := p.dir.stat("."); err == nil { // it may have changed before it was watched
			own = e.stamp
		}
	}
	u := update{path: p.path, listed: old.stamp != stamp{}, known: p.known}
	if own == old.stamp && s.objectsUntouched(p, old) {
		return nil
	}
	u.old = old.entries()
	names, err := s.namesIn(p, old, u.old, own)
	if err != nil {
		return err
	}
	if s.seen.Add(int64(len(names))) > s.limits.Files {
		return s.tooManyFiles()
	}
	p.checkout = p.repo == 0 && has(names, ".git")
	if s.isGitDir(p, old, names) {
		p.repo = len(p.path)
	}
	if p.repo != old.repo {
		p.everything = true
	}
	u.listing = listing{
		stamp: own.settled(s.began), mode: p.mode, repo: p.repo, checkout: p.checkout, partial: p.partial,
	}
	u.entries, err = s.scanEntries(p, names, u.old)
	if errors.Is(err, errRaced) {
		u.listing.stamp.ctime = 0
	} else if err != nil {
		return err
	}
	old.omits, old.count, old.bytes, old.body = false, 0, 0, ""
	if u.listing == old && slices.Equal(u.old, u.entries) {
		return nil
	}
	if p.locked {
		if err := s.storeFiles(s.ctx, p.dir, &u, nil); err != nil {
			return err
		}
	}
	s.add(new(u))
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

// objectsUntouched looks at only a few files, in a folder of git's loose objects that has the same names as before.
// There can be more of those than of other files. Git never rewrites one, and what goes over all of them is seen.
func (s *scanner) objectsUntouched(p *place, old listing) bool {
	if s.allObjects || s.distrust || s.isDirty[p.path] || p.repo == 0 || old.count < 4 ||
		len(p.path) != p.repo+len("/objects/00") || !strings.HasPrefix(p.path[p.repo:], "/objects/") {
		return false
	}
	d := decoder{old.body}
	for range 2 {
		was := d.entry()
		if now, err := p.dir.stat(was.name); err != nil || now.stamp != was.stamp {
			return false
		}
	}
	return true
}

func (s *scanner) namesIn(p *place, old listing, entries []entry, own stamp) ([]string, error) {
	switch {
	case p.partial && (!old.partial || s.rejudge):
		return s.trackedIn(p, p.path), nil
	case p.partial || own == old.stamp && !old.partial:
		names := make([]string, len(entries))
		for i, e := range entries {
			names[i] = e.name
		}
		return names, nil
	}
	names, err := p.dir.names(s.limits.Files)
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s *scanner) isGitDir(p *place, old listing, names []string) bool {
	switch {
	case p.path == s.roots[0]:
		return false
	case strings.HasSuffix(p.path, "/.git"):
		return true
	case old.count > 0 && !s.rejudge:
		return old.repo == len(p.path)
	}
	return looksLikeGitDir(names)
}

// scanEntries may return errRaced, with entries that can be used.
func (s *scanner) scanEntries(p *place, names []string, old []entry) ([]entry, error) {
	entries := make([]entry, len(names))
	var folders sync.WaitGroup
	var problems firstError
	for i := 0; i < len(names) && !problems.fatal(); i++ {
		for len(old) > 0 && old[0].name < names[i] {
			old = old[1:]
		}
		now, err := p.dir.stat(names[i])
		was, isNew := entry{name: names[i]}, p.known
		if len(old) > 0 && old[0].name == names[i] {
			was, isNew = old[0], old[0].typ != now.typ && old[0].omitted != Hidden
		}
		switch {
		case err != nil || now.typ == absent:
			entries[i] = now
		case now.typ != folder && now.stamp == was.stamp && !s.distrust:
			entries[i] = was
		case now.typ == folder && p.everything && s.takeWorker():
			folders.Add(1)
			go func(i int, was, now entry, isNew bool) {
				defer folders.Done()
				var err error
				entries[i], err = s.scanEntry(p, was, now, isNew)
				problems.add(err)
				<-s.workers
			}(i, was, now, isNew) // as arguments, so that only folders' entries move to the heap
		default:
			entries[i], err = s.scanEntry(p, was, now, isNew)
		}
		problems.add(err)
	}
	folders.Wait()
	if !p.partial {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.typ == absent })
	}
	return entries, problems.err()
}

func (s *scanner) takeWorker() bool {
	select {
	case s.workers <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s *scanner) scanEntry(p *place, was, now entry, isNew bool) (entry, error) {
	path := join(p.path, now.name)
	if now.typ == regular && slices.Contains(s.skip, path) {
		return was, errRaced
	}
	asked := now.typ == folder && was.typ == folder && was.omitted != Hidden && !s.distrust
	if !asked && s.hidden(path) {
		s.add(&update{path: path, dropped: true})
		return entry{name: now.name, typ: now.typ, omitted: Hidden}, nil
	}
	// A rename sets the ctime of what is moved, but not of what is in it.
	if was.typ == absent && isNew && s.quiet != 0 && !now.linked && (p.movedIn || now.stamp.ctime >= s.quiet) {
		born := p.dir.born(now.name)
		now.movedIn = born != 0 && born < s.quiet
	}
	if now.typ == folder {
		return s.scanFolder(p, path, was, now, isNew)
	}
	return s.scanFile(p, path, was, now, isNew)
}

// scanFile returns the entry of anything but a folder. A file that is to be held has no content yet.
func (s *scanner) scanFile(p *place, path string, was, now entry, isNew bool) (entry, error) {
	if now.linked && was.typ == regular && (!now.sameFile(was) || now.mode != was.mode) {
		s.sawHardLink.Store(true)
	}
	now.linked = false
	switch {
	case now.typ == symlink:
		target, err := p.dir.readlink(now.name)
		if gone(err) {
			return was, errRaced
		}
		now.content, now.stamp = target, now.stamp.settled(s.began)
		return now, err
	case now.typ == special:
		now.stamp = stamp{inode: now.stamp.inode} // using a FIFO changes nothing
	case now.stamp.size > s.sizeLimit(path, p.repo):
		now.omitted = TooLarge
	case now.stamp == was.stamp && was.omitted == "":
		return was, nil
	case now.lacks(0o400) && (was.typ != regular || was.omitted != "") && (!isNew || !s.openNew):
		now.omitted = Unreadable
	}
	return now, nil
}

func (w *locked) sizeLimit(path string, repo int) int64 {
	if roleOf(path, repo) == gitObject {
		return maxKept
	}
	return w.limits.FileSize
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
