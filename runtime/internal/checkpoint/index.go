package checkpoint

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"

	"github.com/hermbox/hermbox/internal/statefile"
)

// A listing is one directory as it was last seen. Its entries are decoded only when they are needed.
type listing struct {
	stamp    stamp // the directory's own: while it stays the same, so do the names
	mode     uint32
	repo     int  // as in [edit]
	checkout bool // it has a .git
	partial  bool // it is ignored, and lists only the names that are tracked or backed up, absent ones too
	omits    bool // one of its entries is left out
	count    int
	bytes    int64
	body     string
}

// with returns l with these entries, which are sorted by name.
func (l listing) with(entries []entry) listing {
	e := encoder{make([]byte, 0, 96*len(entries))}
	l.count, l.bytes, l.omits = len(entries), 0, false
	for _, v := range entries {
		e.entry(v)
		if v.omitted != "" {
			l.omits = true
		} else if v.typ == regular {
			l.bytes += v.stamp.size
		}
	}
	l.body = string(e.data)
	return l
}

func (l listing) entries() []entry {
	entries := make([]entry, 0, l.count)
	for d := (decoder{data: l.body}); d.more(); {
		entries = append(entries, d.entry())
	}
	return entries
}

// A recheck says how much of what is ignored must be decided again.
type recheck int

const (
	recheckNothing recheck = iota
	recheckTracked         // git's index changed
	recheckAll             // a rule changed
)

// indexState is what each frame of the index starts with.
type indexState struct {
	settings string // a digest of the options, the limits and the boot that it was made under
	lastID   int
	recheck  recheck
	// frugal is set once the tree was too large with all of its ignored files. The larger ones are then left out, and
	// so is a folder in which all are ignored.
	frugal   bool
	changes  int   // how many are in the history
	stored   int64 // about how many bytes the workspace has in the store
	pruned   int64 // what stored was after the last pruning
	prunedAt int64
}

// An index is the latest checkpoint: a listing for each covered directory, by its path. The listing of "" has the
// roots. On disk it is a log, so that a change costs only the directories that it touched, and a process that has
// the index in memory reads only what others have added.
type index struct {
	path        string
	checkFormat func() error // called before the file is read
	indexState
	dirs         map[string]listing
	files, bytes int64 // in the workspace
	live         int64 // about how much of the log is not outdated

	generation string      // starts the file, and is new whenever that is rewritten
	size       int64       // how much of the file was read
	seen       fs.FileInfo // the file, as of then
	damaged    bool        // it ends in something else than a frame
}

const generationSize = 26

// isCurrent reports whether the file is as it was last read or written.
func (x *index) isCurrent() bool {
	info, err := os.Stat(x.path)
	return err == nil && x.seen != nil && os.SameFile(info, x.seen) && info.Size() == x.seen.Size() &&
		info.ModTime().Equal(x.seen.ModTime())
}

// refresh catches up with the file. What follows a damaged frame is lost, which leaves an older checkpoint.
func (x *index) refresh() error {
	if x.isCurrent() {
		return nil
	}
	info, err := os.Stat(x.path)
	if err := x.checkFormat(); err != nil {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		x.reset()
		return nil
	}
	if err != nil {
		return err
	}
	file, err := os.Open(x.path)
	if err != nil {
		return err
	}
	defer file.Close()
	generation := make([]byte, min(generationSize, info.Size()))
	if _, err := file.ReadAt(generation, 0); err != nil {
		return err
	}
	if x.seen == nil || string(generation) != x.generation || info.Size() < x.size {
		x.reset()
		x.generation, x.size = string(generation), int64(len(generation))
	}
	data := make([]byte, info.Size()-x.size)
	if _, err := file.ReadAt(data, x.size); err != nil {
		return err
	}
	for d, rest, ok := nextFrame(data); ok; d, rest, ok = nextFrame(data) {
		x.apply(d)
		data = rest
	}
	x.size, x.seen, x.damaged = info.Size()-int64(len(data)), info, len(data) > 0
	return nil
}

func (x *index) reset() {
	*x = index{path: x.path, checkFormat: x.checkFormat, dirs: map[string]listing{}}
}

func (x *index) apply(d *decoder) {
	x.indexState = indexState{
		settings: d.copied(), lastID: d.small(), recheck: recheck(d.small()), frugal: d.bool(), changes: d.small(),
		stored: d.int(), pruned: d.int(), prunedAt: d.int(),
	}
	for d.more() {
		path := d.text()
		if old, ok := x.dirs[path]; ok {
			x.count(path, old, -1)
			delete(x.dirs, path)
		}
		if d.bool() {
			l := listing{
				stamp: d.stamp(), mode: uint32(d.small()), repo: d.small(), checkout: d.bool(), partial: d.bool(),
				omits: d.bool(), count: d.small(), bytes: d.int(), body: d.text(),
			}
			x.dirs[path] = l
			x.count(path, l, 1)
		}
	}
}

func (x *index) count(path string, l listing, sign int64) {
	x.files += sign * int64(l.count)
	x.bytes += sign * l.bytes
	x.live += sign * int64(len(path)+len(l.body)+64)
}

func encodeIndex(dst []byte, s indexState, set map[string]listing, dropped []string) []byte {
	var e encoder
	e.text(s.settings)
	e.small(s.lastID)
	e.small(int(s.recheck))
	e.bool(s.frugal)
	e.small(s.changes)
	e.int(s.stored)
	e.int(s.pruned)
	e.int(s.prunedAt)
	for _, path := range dropped {
		e.text(path)
		e.bool(false)
	}
	for path, l := range set {
		e.text(path)
		e.bool(true)
		e.stamp(l.stamp)
		e.small(int(l.mode))
		e.small(l.repo)
		e.bool(l.checkout)
		e.bool(l.partial)
		e.bool(l.omits)
		e.small(l.count)
		e.int(l.bytes)
		e.text(l.body)
	}
	return e.frame(dst)
}

// commit stores a new checkpoint, whole or not at all.
func (x *index) commit(state indexState, set map[string]listing, dropped []string) error {
	if len(x.dirs) == 0 || x.damaged || x.size > 3*x.live/2+64<<10 {
		all := maps.Clone(x.dirs)
		for _, path := range dropped {
			delete(all, path)
		}
		maps.Copy(all, set)
		data := encodeIndex([]byte(rand.Text()[:generationSize]), state, all, nil)
		if err := statefile.Write(x.path, data); err != nil {
			return err
		}
		x.seen = nil
		return x.refresh()
	}
	if err := appendFile(x.path, encodeIndex(nil, state, set, dropped)); err != nil {
		return err
	}
	return x.refresh()
}

func appendFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// A finder looks up paths in an index that does not change meanwhile, and decodes each directory once.
type finder struct {
	index   *index
	decoded map[string][]entry
}

func (x *index) finder() finder { return finder{x, map[string][]entry{}} }

func (f finder) find(path string) (entry, bool) {
	if root, ok := find(f.entries(""), path); ok {
		return root, true
	}
	parent, name := split(path)
	return find(f.entries(parent), name)
}

func (f finder) entries(dir string) []entry {
	if _, ok := f.decoded[dir]; !ok {
		f.decoded[dir] = f.index.dirs[dir].entries()
	}
	return f.decoded[dir]
}
