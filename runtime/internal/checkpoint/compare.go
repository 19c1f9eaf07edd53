package checkpoint

import "strings"

// A difference is what a scan's updates mean for the history and for the index.
type difference struct {
	index    *index
	edits    []edit
	listings map[string]listing
	dropped  []string
	recheck  recheck
	clones   clones
	left     map[uint64]bool // inodes that were held and may have moved. Where they are new, an undo may delete them.
}

func (w *locked) compare(updates []*update) *difference {
	d := &difference{index: w.index, listings: map[string]listing{}, left: map[uint64]bool{}}
	d.clones = w.clonesIn(updates)
	for _, u := range updates {
		if u.dropped {
			d.drop(u.path, false)
		} else {
			d.listings[u.path] = u.listing.with(u.entries)
			d.compareDir(u)
		}
	}
	for _, e := range d.edits {
		d.noteLeft(e.old)
	}
	for i := range d.edits {
		e := &d.edits[i]
		e.movedIn = e.new.movedIn && !d.left[e.new.stamp.inode] && (e.old.typ == absent || e.new.typ != folder)
		if d.listings[e.path].repo == len(e.path) || d.index.dirs[e.path].repo == len(e.path) {
			e.repo = len(e.path)
		}
	}
	sortEdits(d.edits)
	return d
}

func (d *difference) compareDir(u *update) {
	pathOf := func(name string) string {
		if u.path == "" {
			return name
		}
		return join(u.path, name)
	}
	for _, now := range u.entries {
		was, listed := find(u.old, now.name)
		if was == now {
			continue
		}
		e := edit{path: pathOf(now.name), old: was, new: now, repo: u.listing.repo}
		if now.untracked && !d.clones.isLoss(e, u) {
			if was.typ == folder && now.typ != folder {
				d.drop(e.path, false)
			}
			continue
		}
		if was.backedUp && !now.backedUp && now.omitted == Ignored { // it has grown too large, and is dropped next
			d.recheck = max(d.recheck, recheckTracked)
		}
		d.noteLeft(was)
		if u.listed && (was.typ != now.typ || was.content != now.content) {
			d.noteRules(e)
		}
		if was.typ == folder && now.typ != folder {
			d.drop(e.path, now.omitted != Hidden)
		}
		if (listed || u.known) && changed(was, now) {
			d.edits = append(d.edits, e)
		}
	}
	for _, was := range u.old {
		if _, still := find(u.entries, was.name); still || was.typ == absent {
			continue
		}
		// A partial listing says so when a name is absent. One that it lacks is only no longer covered.
		deleted := !u.listing.partial && was.omitted != Hidden
		e := edit{path: pathOf(was.name), old: was, new: entry{name: was.name}, repo: u.listing.repo}
		d.drop(e.path, deleted)
		if deleted {
			d.noteRules(e)
			d.edits = append(d.edits, e)
		}
	}
}

func (d *difference) noteLeft(was entry) {
	if was.typ != absent && was.omitted == "" || was.backedUp {
		d.left[was.stamp.inode] = true
	}
}

func changed(was, now entry) bool {
	switch {
	case was.omitted == Hidden || now.omitted == Hidden:
		return false
	case was.typ == regular && was.omitted != "" && was.omitted == now.omitted:
		return was.stamp != now.stamp // with no content to compare, the ctime counts too
	}
	return !was.same(now)
}

// drop forgets the listings at and under path. If they were deleted, each of their entries is an edit.
func (d *difference) drop(path string, deleted bool) {
	l, listed := d.index.dirs[path]
	if !listed {
		return
	}
	d.dropped = append(d.dropped, path)
	for _, was := range l.entries() {
		inner := join(path, was.name)
		if deleted && was.typ != absent && was.omitted != Hidden {
			d.edits = append(d.edits, edit{path: inner, old: was, new: entry{name: was.name}, repo: l.repo})
		}
		if was.typ == folder {
			d.drop(inner, deleted)
		}
	}
}

func (d *difference) noteRules(e edit) {
	switch {
	case e.new.name == ".gitignore", e.new.name == ".git", e.repo > 0 && strings.HasSuffix(e.path, "/info/exclude"):
		d.recheck = recheckAll
	case e.role() == gitIndex:
		d.recheck = max(d.recheck, recheckTracked)
	}
}
