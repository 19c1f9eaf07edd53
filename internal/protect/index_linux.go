package protect

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

const (
	maxIndex = 256 << 20
	// gitPause is the longest that git is taken to pause between two steps of a rebase.
	gitPause = 250 * time.Millisecond
)

// indexes keeps git working where a tracked file is taken back.
//
// A clone or a checkout can bring a version that the user has never had. Once that is taken back,
// git would see an edit: the next commit -a would revert the file for everybody, and the next
// checkout or rebase would refuse to run. So while a jail lasts, git is told to assume that the
// file is unchanged.
type indexes struct {
	*layout
	// assumed is shared with the watcher's trust, which saves it.
	assumed map[string]bool
	// edits has, for each file to hide from git, the blob ids of the version that was taken back.
	// It has none for a file to show again.
	edits map[string][]string
	dirty bool
	// loaded are the indexes that have been read in this pass, by path.
	loaded map[string]*loadedIndex
}

type loadedIndex struct {
	*gitfile.Index
	file sighting
}

func loadIndex(path string, wanted func(name string) bool) (*loadedIndex, error) {
	s, err := look(path, maxIndex, nil)
	if err != nil {
		return nil, err
	}
	index, err := gitfile.ParseIndex(bytes.Clone(s.content), wanted)
	return &loadedIndex{index, s}, err
}

// store writes an index that has been edited. It keeps its time, by which git tells which entries
// were too recent to trust.
func (x *loadedIndex) store(path string) error {
	content := x.Bytes()
	if bytes.Equal(content, x.file.content) {
		return nil
	}
	return replacement{mode: x.file.Mode, content: content, mtime: x.file.stat.Mtim, over: &x.file.stat}.put(path)
}

// find returns the index that could track path, or nil, and the name that it would have there.
func (x *indexes) find(path string) (index *loadedIndex, indexPath, name string) {
	checkout, gitDir := x.checkoutOf(path)
	if checkout == "" {
		return nil, "", ""
	}
	return x.of(checkout), gitDir + "/index", path[len(checkout)+1:]
}

func (x *indexes) of(checkout string) *loadedIndex {
	path := x.checkouts[checkout] + "/index"
	index, ok := x.loaded[path]
	if ok {
		return index
	}
	index, err := loadIndex(path, func(name string) bool {
		k := x.rule(checkout + "/" + name).kind
		return k == program || k == instructions
	})
	if err != nil {
		index = nil // then it tracks nothing
	}
	if x.loaded == nil {
		x.loaded = map[string]*loadedIndex{}
	}
	x.loaded[path] = index
	return index
}

func (x *indexes) tracks(path string) bool {
	index, _, name := x.find(path)
	return index != nil && index.Files[name].ID != ""
}

// writtenSince reports whether git has worked on the checkout that holds path.
func (x *indexes) writtenSince(path string, t time.Time) bool {
	checkout, gitDir := x.checkoutOf(path)
	if checkout == "" {
		return false
	}
	stat, err := lstat(gitDir + "/index")
	return err == nil && time.Unix(stat.Mtim.Unix()).Add(clockSlack).After(t)
}

// checkingOut reports whether git may be writing path, or, without hurry, may be about to again.
func (x *indexes) checkingOut(path string, s sighting, hurry bool) bool {
	checkout, gitDir := x.checkoutOf(path)
	if checkout == "" || x.rule(path).kind != program {
		return false
	}
	if exists(gitDir + "/index.lock") {
		return true
	}
	delete(x.loaded, gitDir+"/index") // git may have just let go of it
	if hurry || !x.writtenSince(path, time.Now().Add(-gitPause)) {
		return false
	}
	index, _, name := x.find(path)
	return index != nil && index.Holds(name, s.content)
}

// hide plans to hide from git that content was taken back from path. If git tracks that content,
// it returns the index and the name in it.
func (x *indexes) hide(path string, content []byte) (indexPath, name storedPath) {
	index, file, tracked := x.find(path)
	if x.rootOf(file) == "" {
		return "", ""
	}
	// Git may not have written its index yet.
	x.edits[path], x.dirty = gitfile.BlobIDs(content), true
	if index != nil && index.Holds(tracked, content) {
		x.assumed[path] = true
	}
	return storedPath(file), storedPath(tracked)
}

// show plans to undo hide, since path has a new trusted version.
func (x *indexes) show(path string) {
	delete(x.edits, path)
	if x.assumed[path] {
		delete(x.assumed, path)
		x.edits[path], x.dirty = nil, true
	}
}

// write carries the plans out. An index that git has locked is left for the end of the command.
func (x *indexes) write() (err error) {
	x.loaded = nil
	if !x.dirty {
		return nil
	}
	for path, ids := range x.edits {
		index, _, name := x.find(path)
		if index == nil {
			continue
		}
		if file, ok := index.Files[name]; ok && ids == nil {
			index.AssumeUnchanged(file, false, gitfile.Stat{})
		} else if slices.Contains(ids, file.ID) {
			index.AssumeUnchanged(file, true, backdate(path, index.file.stat.Mtim))
			x.assumed[path] = true
		}
	}
	for path, index := range x.loaded {
		if index == nil {
			continue
		}
		if storeErr := index.store(path); !errors.Is(storeErr, errBusy) {
			err = errors.Join(err, storeErr)
		}
	}
	x.loaded, x.dirty = nil, false
	return err
}

// backdate makes a file older than the index, or git would compare its content, and returns its stat.
func backdate(path string, index unix.Timespec) gitfile.Stat {
	stat, err := lstat(path)
	if err == nil && stat.Mtim.Sec >= index.Sec {
		earlier := []unix.Timespec{stat.Atim, {Sec: index.Sec - 1}}
		_ = inDir(filepath.Dir(path), func(dir int) error { // at worst git refuses to replace it
			return unix.UtimesNanoAt(dir, filepath.Base(path), earlier, unix.AT_SYMLINK_NOFOLLOW)
		})
		stat, err = lstat(path)
	}
	if err != nil {
		return gitfile.Stat{}
	}
	return gitfile.Stat{
		CtimeSec: uint32(stat.Ctim.Sec), CtimeNsec: uint32(stat.Ctim.Nsec),
		MtimeSec: uint32(stat.Mtim.Sec), MtimeNsec: uint32(stat.Mtim.Nsec),
		Dev: uint32(stat.Dev), Ino: uint32(stat.Ino), UID: stat.Uid, GID: stat.Gid, Size: uint32(stat.Size),
	}
}

// forHeld calls do for each held change in the scope whose content git tracks.
func (x *indexes) forHeld(do func(record heldRecord)) {
	for _, info := range list(x.Store.path("held")) {
		record, err := x.Store.record(info.Name())
		if err != nil || record.Index == "" || x.rootOf(record.Path) == "" {
			continue
		}
		if index, _, name := x.find(record.Path); index != nil && index.Holds(name, record.Content) {
			do(record)
		}
	}
}

// markHeld hides from git again what unmarkHeld showed, unless the user has changed the file since.
func (w *Watcher) markHeld() {
	defer w.lock()()
	w.indexes.forHeld(func(record heldRecord) {
		if w.trust.identity(record.Path) == record.Left {
			w.indexes.hide(record.Path, record.Content)
		}
	})
	w.warnIf(w.indexes.write())
	clear(w.indexes.edits)
}

// unmarkHeld lets git see the files as they are, if no other jail has them. With no watcher to
// end it, a mark would keep the user's next edit out of their commits.
func (w *Watcher) unmarkHeld() {
	defer w.lock()()
	others := w.Scope().Store.jails(w.activity.presence)
	w.indexes.forHeld(func(record heldRecord) {
		hasIt := func(p *presence) bool { return !p.Killed && paths.WithinAny(record.Path, p.Roots) }
		if !slices.ContainsFunc(others, hasIt) {
			w.indexes.assumed[record.Path] = true // another watcher may have marked it
			w.indexes.show(record.Path)
		}
	})
	w.warnIf(w.indexes.write())
}

// showToGit lets git see the file of a held change as it is again.
func (h heldRecord) showToGit() error {
	if h.Index == "" {
		return nil
	}
	index, err := loadIndex(string(h.Index), func(name string) bool { return name == string(h.Tracked) })
	if err != nil || !index.Holds(string(h.Tracked), h.Content) {
		return nil //nolint:nilerr // the repository has gone or moved on, and the mark with it
	}
	index.AssumeUnchanged(index.Files[string(h.Tracked)], false, gitfile.Stat{})
	if err := index.store(string(h.Index)); err != nil {
		return fmt.Errorf("updating %s: %w", h.Index, err)
	}
	return nil
}

// trustIndexes trusts what git tracks in a root that no jail has had before. Otherwise a stash of
// the user's own edit to a tracked setting would bring a version that is not known.
func (w *Watcher) trustIndexes(root string) {
	others := w.Scope().Store.jails(w.activity.presence)
	for checkout := range w.tree.checkouts {
		if w.tree.rootOf(checkout) != root || w.Scope().Store.hasRootAbove(checkout, root) {
			continue
		}
		index := w.indexes.of(checkout)
		if index == nil {
			continue
		}
		for name, file := range index.Files {
			path := checkout + "/" + name
			r := w.tree.rule(path)
			if !slices.ContainsFunc(others, func(p *presence) bool { return p.reaches(path, r) }) {
				isLink := file.Mode&unix.S_IFMT == unix.S_IFLNK
				w.warnIf(w.Scope().Store.learn(root, inIndex(path, r, file.ID, isLink, file.Mode&0o111 != 0)...))
			}
		}
	}
	w.indexes.loaded = nil
}
