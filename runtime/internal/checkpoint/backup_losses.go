package checkpoint

import (
	"context"
	"strings"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

// Programs delete files of their own as they work. To put one back beside newer ones would damage a database or a
// repository, so that is no loss.

// clones says what has happened to the repositories in backed-up folders.
type clones struct {
	emptied []string // git directories
	// gits has what was tracked in checkouts where git has moved HEAD, with the folders on the way.
	gits map[string]bool
}

func (w *locked) clonesIn(updates []*update) clones {
	c := clones{gits: map[string]bool{}}
	for _, u := range updates {
		checkout, rest, isInside := strings.Cut(u.path+"/", "/.git/")
		if !isInside || u.dropped || !u.listing.partial || !u.listed || u.replaced {
			continue
		}
		was, _ := find(u.old, "HEAD")
		switch now, _ := find(u.entries, "HEAD"); {
		case rest == "" && now.typ == absent:
			c.emptied = append(c.emptied, u.path)
		case (rest == "" || rest == "logs/") && !was.same(now):
			w.addTracked(c.gits, checkout)
		}
	}
	return c
}

// addTracked goes by git's index as the last checkpoint has it. One that cannot be read tracks nothing.
func (w *locked) addTracked(paths map[string]bool, checkout string) {
	held, _ := w.index.finder().find(checkout + "/.git/index")
	if !held.isHeldFile() {
		return
	}
	data, _ := w.objects.read(context.Background(), held)
	_, _ = gitfile.ParseIndex(data, func(name string) bool {
		for path := join(checkout, name); len(path) > len(checkout) && !paths[path]; path = parentOf(path) {
			paths[path] = true
		}
		return false
	})
}

// isLoss reports whether an edit of something that is only backed up is a change.
func (c clones) isLoss(e edit, u *update) bool {
	switch {
	case u.replaced: // no program that merely works there does that
		return true
	case !isDestroyed(e.old, e.new), c.gits[e.path]:
		return false
	case strings.Contains(e.path, "/.git/"):
		return rootOf(c.emptied, e.path) != ""
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal", ".wal"} {
		if name, isJournal := strings.CutSuffix(e.old.name, suffix); isJournal {
			was, _ := find(u.old, name)
			database, _ := find(u.entries, name)
			return database.typ == absent || isDestroyed(was, database)
		}
	}
	return true
}

func isDestroyed(was, now entry) bool {
	emptied := was.isHeldFile() && was.stamp.size > 0 && now.typ == regular && now.stamp.size == 0
	return emptied || was.typ != absent && now.typ == absent || was.typ == folder && now.typ != folder
}
