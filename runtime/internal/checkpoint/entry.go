package checkpoint

import (
	"slices"
	"strings"
	"time"
)

type fileType uint8

const (
	absent fileType = iota
	regular
	symlink
	folder
	special
)

// A stamp changes whenever a file does. A zero ctime matches no file, so that one is read again.
type stamp struct {
	size, mtime, ctime int64
	inode              uint64
}

// settled returns s, without its ctime if a write after now could still be given the same one.
func (s stamp) settled(now time.Time) stamp {
	tick := 20 * time.Millisecond
	if s.ctime%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	if s.ctime > now.Add(-tick).UnixNano() {
		s.ctime = 0
	}
	return s
}

// An entry is the state of one name in a directory.
type entry struct {
	name     string
	typ      fileType
	omitted  Reason
	ignored  bool // it is a file that is left out, and that git ignores
	mode     uint32
	uid, gid uint32
	stamp    stamp
	content  string // a file's SHA-256, or a link's target

	backedUp   bool   // it is an ignored folder whose files are stored
	untracked  bool   // it is in such a folder, and only its loss is a change
	linked     bool   // the file has other names
	attributes string // its extended attributes, which come back with it but are no change by themselves

	movedIn bool // it is new here, but its inode is not. This is not stored.
}

func (e entry) isHeldFile() bool { return e.typ == regular && e.omitted == "" }

// unread reports whether the entry is a file whose content has yet to be stored.
func (e entry) unread() bool { return e.isHeldFile() && e.content == "" }

// sameFile reports whether the two are one inode, with no sign of a write in between.
func (e entry) sameFile(other entry) bool {
	a, b := e.stamp, other.stamp
	return e.typ == other.typ && a.inode == b.inode && a.size == b.size && a.mtime == b.mtime
}

// sameContent compares all but the mode. Of what is left out, only the stamps are known.
func (e entry) sameContent(other entry) bool {
	switch {
	case e.typ != other.typ:
		return false
	case e.typ == regular && (e.omitted != "" || other.omitted != ""),
		e.omitted == Ignored && other.omitted == Ignored:
		return e.sameFile(other)
	}
	return e.content == other.content
}

func (e entry) same(other entry) bool { return e.mode == other.mode && e.sameContent(other) }

// looksLike is same for a file that an undo may have written anew, and for a folder whether it is ignored or not.
func (e entry) looksLike(other entry) bool {
	switch {
	case e.typ != other.typ || e.mode != other.mode:
		return false
	case e.typ == regular && (e.omitted != "" || other.omitted != ""):
		return e.stamp.size == other.stamp.size && e.stamp.mtime == other.stamp.mtime
	}
	return e.content == other.content
}

// find looks in entries that are sorted by name.
func find(entries []entry, name string) (entry, bool) {
	i, ok := slices.BinarySearchFunc(entries, name, func(e entry, name string) int {
		return strings.Compare(e.name, name)
	})
	if !ok {
		return entry{name: name}, false
	}
	return entries[i], true
}

// An edit is one path's change of state.
type edit struct {
	path     string
	old, new entry
	repo     int    // the length of the path of the git directory that it is in, or is
	movedIn  bool   // it is new here, but existed before in a place that is not held
	from     string // in an undo: what is not held is moved back from here
}

// sortEdits puts each folder before what is in it.
func sortEdits(edits []edit) {
	slices.SortFunc(edits, func(a, b edit) int { return strings.Compare(a.path, b.path) })
}

// split divides an absolute path. Unlike package path, it and join spend no time on cleaning.
func split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

func join(parent, name string) string { return parent + "/" + name }

func parentOf(path string) string {
	parent, _ := split(path)
	return parent
}

// within reports whether path is dir or lies under it.
func within(path, dir string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}
