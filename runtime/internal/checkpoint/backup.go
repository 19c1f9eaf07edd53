package checkpoint

import (
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/runtime/internal/rebuilt"
)

// An ignored folder may hold the only copy of someone's data, and approval does not see what a script deletes. So a
// small one that no tool makes is backed up: its files are stored, but only their loss is a change. Editors and
// databases write in such folders at any time, and an undo must not take their work back. If the folder itself was
// deleted and made again, all that differs in it is a change.

const (
	// maxBackedUp is the most entries in a folder that is backed up. Its files may take [Limits.FileSize] in all.
	maxBackedUp = 5000
	// fullBackups is how many such folders a workspace has room for.
	fullBackups = 3
)

// backsUp reports whether the ignored folder at path, which is in p, is to be backed up.
func (s *scanner) backsUp(p *place, path string, was, now entry) bool {
	switch {
	case s.frugal, p.repo > 0:
		return false
	case p.partial:
		return p.backsUp && !isReplaceable(p.dir, path)
	case was.omitted == Ignored && was.sameFile(now) && !p.everything && !s.leadsToDirty(path):
		return was.backedUp
	case rebuilt.Output(now.name, func() []string { return namesOrNone(p.dir, s.limits.Files) }),
		isReplaceable(p.dir, path):
		return false
	}
	own := allowance{entries: maxBackedUp, bytes: s.limits.FileSize}
	if was.backedUp {
		return own.covers(p.dir, path, s.limits.FileSize)
	}
	return s.admitBackup(p.dir, path, own)
}

// backupRoom is what a scan has left for further backups.
type backupRoom struct {
	mu   sync.Mutex
	left *allowance // nil until it is needed
}

// admitBackup takes the room for a folder that has no backup yet, if there is enough.
func (s *scanner) admitBackup(parent dir, path string, own allowance) bool {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	if s.room.left == nil {
		s.room.left = &allowance{entries: fullBackups * own.entries, bytes: fullBackups * own.bytes}
		for _, l := range s.index.dirs {
			if l.partial {
				s.room.left.take(allowance{int64(l.count), l.bytes})
			}
		}
	}
	offered := allowance{min(own.entries, s.room.left.entries), min(own.bytes, s.room.left.bytes)}
	unused := offered
	if !unused.covers(parent, path, s.limits.FileSize) {
		return false
	}
	offered.take(unused)
	s.room.left.take(offered)
	return true
}

// An allowance is room for backups.
type allowance struct{ entries, bytes int64 }

func (a *allowance) take(used allowance) {
	a.entries, a.bytes = a.entries-used.entries, a.bytes-used.bytes
}

// covers takes a folder's share, and stops as soon as there is too little. A file over fileSize is not held, and so
// takes none.
func (a *allowance) covers(parent dir, path string, fileSize int64) bool {
	_, name := split(path)
	d, err := parent.open(name)
	if err != nil {
		return true // it is left out
	}
	defer d.close()
	names := namesOrNone(d, a.entries)
	if a.entries -= int64(len(names)); a.entries < 0 {
		return false
	}
	for _, name := range names {
		e, _ := d.stat(name)
		if e.typ == regular && e.stamp.size <= backedUpSize(name, fileSize) {
			a.bytes -= e.stamp.size
		}
		inner := join(path, name)
		if a.bytes < 0 || e.typ == folder && !isReplaceable(d, inner) && !a.covers(d, inner, fileSize) {
			return false
		}
	}
	return true
}

// backedUpSize is the largest file of that name that is backed up. A long log would be copied after each new line.
func backedUpSize(name string, fileSize int64) int64 {
	if rebuilt.Litter(name) {
		return fileSize / 50
	}
	return fileSize
}

// isReplaceable reports whether a folder is surely a tool's, or cannot be opened.
func isReplaceable(parent dir, path string) bool {
	_, name := split(path)
	d, err := parent.open(name)
	if err != nil {
		return true
	}
	defer d.close()
	return !strings.Contains(path, "/.git/") && (rebuilt.Always(name) || rebuilt.Marked(d.holds))
}

func namesOrNone(d dir, limit int64) []string {
	names, _ := d.names(limit) // what cannot be listed is not backed up
	return names
}

// followedIn returns the names in an ignored folder that are there for git's sake, and not as a backup.
func (s *scanner) followedIn(p *place, old listing) []string {
	if !old.partial || s.rejudge {
		return s.trackedIn(p, p.path)
	}
	var names []string
	for _, e := range old.entries() {
		if !e.untracked {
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
		names = append(names, namesOrNone(p.dir, maxBackedUp)...)
	}
	for _, e := range old {
		if e.untracked && e.typ != absent && (p.backsUp || !s.rejudge) {
			names = append(names, e.name)
		}
	}
	return names
}
