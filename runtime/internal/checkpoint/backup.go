package checkpoint

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/runtime/internal/rebuilt"
)

// An ignored folder may hold the only copy of someone's data, and approval does not see what a script deletes. So a
// small one that no tool makes is backed up: its files are stored, but only their deletion is a change. Editors and
// databases write in such folders at any time, and an undo must not take their work back.

// maxBackedUp is the most entries in a folder that is backed up. Its files may take [Limits.FileSize] in all.
const maxBackedUp = 5000

// backsUp reports whether the ignored folder at path, which is in p, is to be backed up.
func (s *scanner) backsUp(p *place, path string, was, now entry) bool {
	switch {
	case s.frugal, p.repo > 0, p.partial && !p.backsUp:
		return false
	case !p.partial && was.omitted == Ignored && was.sameFile(now) && !p.everything && !s.leadsToDirty(path):
		return was.backedUp
	case rebuilt.Output(now.name, func() []string { return namesOrNone(p.dir, s.limits.Files) }):
		return false
	}
	room := allowance{entries: maxBackedUp, bytes: s.limits.FileSize, fileSize: s.limits.FileSize}
	return !isMarked(p.dir, now.name) && (p.partial || room.covers(p.dir, now.name))
}

// isMarked is also true of a folder that cannot be opened.
func isMarked(parent dir, name string) bool {
	d, err := parent.open(name)
	if err != nil {
		return true
	}
	defer d.close()
	return rebuilt.Marked(func(mark string) bool {
		e, _ := d.stat(mark)
		return e.typ != absent
	})
}

func namesOrNone(d dir, limit int64) []string {
	names, _ := d.names(limit) // a scan that lists it reports the error
	return names
}

// withoutOutputs leaves out of a folder's names those that need no backup.
func withoutOutputs(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return rebuilt.Output(name, func() []string { return names })
	})
}

// An allowance is what is left of the room for one folder's backup.
type allowance struct{ entries, bytes, fileSize int64 }

// covers takes a folder's share, and stops as soon as there is too little. A file that is too large to be held
// takes none.
func (a *allowance) covers(parent dir, name string) bool {
	d, err := parent.open(name)
	if err != nil {
		return true // it is left out
	}
	defer d.close()
	names := namesOrNone(d, a.entries)
	if a.entries -= int64(len(names)); a.entries < 0 {
		return false
	}
	for _, name := range withoutOutputs(names) {
		e, _ := d.stat(name)
		if e.typ == regular && e.stamp.size <= a.fileSize {
			a.bytes -= e.stamp.size
		}
		if a.bytes < 0 || e.typ == folder && !isMarked(d, name) && !a.covers(d, name) {
			return false
		}
	}
	return true
}

// followedIn returns the names in an ignored folder that are there for git's sake, and not as a backup.
func (s *scanner) followedIn(p *place, old listing) []string {
	if !old.partial || s.rejudge {
		return s.trackedIn(p, p.path)
	}
	var names []string
	for _, e := range old.entries() {
		if !e.backedUp {
			names = append(names, e.name)
		}
	}
	return names
}

// ignoredNames returns what a scan looks at in an ignored folder. What was backed up is looked at once more even if
// the folder is now too large, since the same command may have deleted it.
func (s *scanner) ignoredNames(p *place, old []entry) []string {
	names := slices.Clone(p.followed)
	if p.backsUp {
		names = append(names, withoutOutputs(namesOrNone(p.dir, maxBackedUp))...)
	}
	for _, e := range old {
		if e.backedUp && e.typ != absent && (p.backsUp || !s.rejudge) {
			names = append(names, e.name)
		}
	}
	return names
}

// losesBackup reports whether an edit of something that is backed up is a change. A repository there comes back
// whole or not at all, since git itself deletes files in it.
func (e edit) losesBackup() bool {
	return e.old.typ != absent && e.new.typ == absent && !strings.Contains(e.path, "/.git/")
}
