package checkpoint

import (
	"fmt"
	"maps"
	"slices"
)

// present returns a change as callers see it.
func (w *Workspace) present(r *record) Change {
	change := r.Change
	files, repos := w.listed(r)
	for _, e := range files {
		change.Paths = append(change.Paths, PathChange{
			Path: w.shown(e.path), Action: e.action(), Note: e.note(), LeftOut: e.leftOut(),
			Dir: e.new.typ == folder || e.new.typ == absent && e.old.typ == folder,
		})
	}
	change.Paths = append(change.Paths, repos...)
	return change
}

// listed returns the edits that are shown one by one, and the git directories that stand for the others.
func (w *Workspace) listed(r *record) (files []edit, repos []PathChange) {
	summaries := map[string]*PathChange{}
	for repo, note := range r.repos {
		summaries[repo] = &PathChange{Path: w.shown(repo), Action: Modified, Dir: true, Note: note}
	}
	for _, e := range r.edits {
		if w.hidden(e.path) {
			continue
		}
		summary := summaries[e.path[:e.repo]]
		if summary != nil && e.role() == gitDir {
			summary.Action = e.action()
		}
		whole := summary != nil && summary.Action != Modified
		switch {
		case e.repo == 0, e.role() == notGit && !whole && e.matters():
			files = append(files, e)
		case summary != nil && e.old.omitted != "":
			summary.LeftOut = e.old.omitted
		}
	}
	for _, repo := range slices.Sorted(maps.Keys(summaries)) {
		if !w.hidden(repo) {
			repos = append(repos, *summaries[repo])
		}
	}
	return files, repos
}

func (e edit) action() Action {
	switch {
	case e.old.typ == absent:
		return Added
	case e.new.typ == absent:
		return Deleted
	}
	return Modified
}

func (t fileType) String() string {
	return [...]string{"nothing", "file", "link", "folder", "special file"}[t]
}

func (e edit) note() string {
	switch {
	case e.action() != Modified:
		return ""
	case e.old.typ != e.new.typ:
		return fmt.Sprintf("%v replaced by a %v", e.old.typ, e.new.typ)
	case e.old.mode != e.new.mode:
		return fmt.Sprintf("mode %o to %o", e.old.mode, e.new.mode)
	}
	return ""
}

func (e edit) onlyMode() bool { return e.old.mode != e.new.mode && e.old.sameContent(e.new) }

func (e edit) leftOut() Reason {
	switch {
	case e.onlyMode(), e.from != "", e.old.backedUp:
		return ""
	case e.movedIn && e.old.typ == absent:
		return MovedIn
	case e.old.typ == special:
		return Special
	case e.old.omitted == "" && e.new.typ == folder:
		return e.new.omitted
	}
	return e.old.omitted
}
