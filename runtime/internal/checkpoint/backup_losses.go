package checkpoint

import (
	"slices"
	"strings"
)

// Programs delete files of their own as they work. To put one back beside newer ones would damage a database or a
// repository, so that is no loss.

// clones says what has happened to the repositories in backed-up folders.
type clones struct {
	wrecked []string // git directories that were emptied or replaced
	moved   []string // checkouts in which git went to another commit
}

func clonesIn(updates []*update, index *index) (c clones) {
	for _, u := range updates {
		if u.dropped || !u.listing.partial || !u.listed {
			continue
		}
		was, _ := find(u.old, "HEAD")
		now, _ := find(u.entries, "HEAD")
		checkout, rest, isInside := strings.Cut(u.path+"/", "/.git/")
		switch {
		case !isInside:
		case rest == "" && (now.typ == absent || wasReplaced(u.path, updates, index)):
			c.wrecked = append(c.wrecked, u.path)
		case (rest == "" || rest == "logs/") && !was.same(now):
			c.moved = append(c.moved, checkout)
		}
	}
	// A new clone in an old one's place has another HEAD too.
	c.moved = slices.DeleteFunc(c.moved, func(checkout string) bool { return slices.Contains(c.wrecked, checkout+"/.git") })
	return c
}

// wasReplaced reports whether the folder at path is another than the index has.
func wasReplaced(path string, updates []*update, index *index) bool {
	parent, name := split(path)
	was, _ := index.finder().find(path)
	return slices.ContainsFunc(updates, func(u *update) bool {
		now, listed := find(u.entries, name)
		return u.path == parent && listed && !now.sameFile(was)
	})
}

// isLoss reports whether an edit of something that is only backed up is a change. siblings are its folder's entries.
func (c clones) isLoss(e edit, siblings []entry) bool {
	deleted := e.old.typ != absent && e.new.typ == absent || e.old.typ == folder && e.new.typ != folder
	emptied := e.old.isHeldFile() && e.old.stamp.size > 0 && e.new.typ == regular && e.new.stamp.size == 0
	switch {
	case !deleted && !emptied, rootOf(c.moved, e.path) != "":
		return false
	case strings.Contains(e.path, "/.git/"):
		return rootOf(c.wrecked, e.path) != ""
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal", ".wal"} {
		if name, isJournal := strings.CutSuffix(e.old.name, suffix); isJournal {
			database, listed := find(siblings, name)
			return !listed || database.typ == absent
		}
	}
	return true
}
