package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// A plan is the edits that take a change back. Each goes from what is at its path now, whose content is stored so
// that the undo can be undone.
type plan struct {
	*locked
	ctx  context.Context
	tree tree
	held finder

	target  map[string]edit // the change's own edits
	filled  map[string]bool // the folders that it deleted something held from
	moved   map[uint64]edit // what it moved in, by inode
	claimed map[string]bool // of those, the paths that are moved back

	created  map[string]string            // its new paths, by their lower case
	repacked map[string]map[string]string // the git directories whose packed-refs changed later, see packedSince

	spare     int64 // how much more it may copy of files that are too large to be held
	steps     map[string]edit
	kept      []Omission
	conflicts []Conflict
}

func (w *locked) plan(ctx context.Context, r *record) (*plan, error) {
	p := &plan{
		locked: w, ctx: ctx, tree: tree{roots: w.roots, modes: w.modes, need: 0o500}, held: w.index.finder(),
		target: map[string]edit{}, filled: map[string]bool{}, moved: map[uint64]edit{}, claimed: map[string]bool{},
		created: map[string]string{}, repacked: map[string]map[string]string{}, steps: map[string]edit{},
		spare: min(maxKept, w.limits.StoreSize/4), // more would push the history out of the store
	}
	defer p.tree.close()
	for _, e := range slices.Backward(r.edits) {
		p.target[e.path] = e
		if e.old.typ != absent && e.old.omitted == "" || p.filled[e.path] {
			p.filled[parentOf(e.path)] = true
		}
		if e.old.typ == absent {
			p.created[strings.ToLower(e.path)] = e.path
		}
		if e.movedIn && e.old.typ == absent {
			p.moved[e.new.stamp.inode] = e
		}
	}
	for _, e := range slices.Concat(r.edits, p.objectsDeletedSince(r)) {
		if err := p.reverse(e); err != nil {
			return nil, err
		}
	}
	for _, e := range r.edits {
		switch {
		case !e.movedIn || p.claimed[e.path] || w.hidden(e.path):
		case e.old.typ != absent:
			if err := p.setAside(e); err != nil {
				return nil, err
			}
		case !p.target[parentOf(e.path)].movedIn:
			p.keep(e.path, e.new, MovedIn)
		}
	}
	for _, step := range slices.Backward(p.edits()) {
		if err := p.checkEmptied(step); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) edits() []edit {
	edits := slices.Collect(maps.Values(p.steps))
	sortEdits(edits)
	return edits
}

func (p *plan) keep(path string, e entry, reason Reason) {
	p.kept = append(p.kept, e.omission(path, reason))
}

func (p *plan) conflict(path, reason string) {
	p.conflicts = append(p.conflicts, Conflict{p.shown(path), reason})
}

// objectsDeletedSince returns the edits in which git later deleted objects from the repositories that r changed.
// What is restored of those may refer to them. It also notes where references were packed.
func (p *plan) objectsDeletedSince(r *record) []edit {
	repos := map[string]bool{}
	for _, e := range r.edits {
		if role := e.role(); role == gitRef || role == gitIndex {
			repos[e.path[:e.repo]] = true
		}
	}
	var deleted []edit
	for later, err := range p.newestFirst() {
		if later.ID <= r.ID || len(repos) == 0 {
			break
		}
		if err == nil {
			later, err = p.withEdits(later)
		}
		if err != nil {
			continue
		}
		for _, e := range later.edits {
			if repos[e.path[:e.repo]] && e.role() == gitObject && e.old.typ == regular && !p.removesRepo(e) {
				deleted = append(deleted, e)
			}
			if e.isPackedRefs() {
				p.repacked[e.path[:e.repo]] = nil
			}
		}
	}
	return deleted
}

// removesRepo reports whether the edit is in a git directory that the change created.
func (p *plan) removesRepo(e edit) bool {
	repo, ok := p.target[e.path[:e.repo]]
	return ok && repo.old.typ != folder
}

// reverse plans the way back from one edit, or says why there is none.
func (p *plan) reverse(e edit) error {
	if _, planned := p.steps[e.path]; planned || e.movedIn && e.old.typ == absent || p.hidden(e.path) {
		return nil
	}
	if rootOf(p.roots, e.path) == "" {
		if e.matters() {
			p.conflict(e.path, "is outside the workspace")
		}
		return nil
	}
	live, err := p.look(e.path, e.repo)
	if errors.Is(err, fs.ErrPermission) {
		p.conflict(e.path, "cannot be reached")
		return nil
	}
	if err != nil {
		return err
	}
	if other, ok := p.created[strings.ToLower(e.path)]; ok && other != e.path && e.new.typ == absent {
		// Only its case was changed. Where that makes no difference, the old name still finds it.
		if _, renamed, _ := p.tree.stat(other); renamed.stamp.inode == live.stamp.inode {
			live = entry{name: live.name}
		}
	}
	step := edit{path: e.path, old: live, new: e.old, repo: e.repo}
	if !p.chooseState(e, &step) {
		return nil
	}
	if e.role() == gitRef {
		if packed, err := p.reversePacked(e, step); packed {
			return err
		}
	}
	deletedLock := e.role() == gitIncident && strings.HasSuffix(e.path, ".lock") && e.new.typ == absent
	switch {
	case p.equal(e, live, step.new), deletedLock:
		return nil
	case e.role() == gitObject && step.new.typ == regular && live.typ != folder:
		// Whatever is there is damaged.
	case e.bookkeeping() && step.new.typ == absent && p.removesRepo(e):
	case e.role() == gitObject && step.new.typ == absent:
		return nil
	case p.equal(e, live, e.new), e.new.omitted != "" && live.typ == absent:
	case e.isPackedRefs() && live.content != "" && live.typ == regular && !p.removesRepo(e):
		return p.reversePackedRefs(e, step)
	case e.bookkeeping():
		return nil
	case e.new.omitted != "" && step.new.typ == absent:
		p.keep(e.path, live, e.new.omitted)
		return nil
	case live.typ == absent:
		p.conflict(e.path, "was deleted since")
		return nil
	case e.new.typ == absent:
		p.conflict(e.path, "was created since")
		return nil
	default:
		p.conflict(e.path, "was changed since")
		return nil
	}
	return p.add(step, e.bookkeeping())
}

// chooseState settles what a path goes back to when its old state was not held. It returns false if the path is to
// be left alone.
func (p *plan) chooseState(e edit, step *edit) bool {
	switch {
	case e.onlyMode() && step.old.typ == e.new.typ:
		if e.old.typ == folder || e.old.omitted != "" && step.old.sameFile(e.new) {
			step.new = step.old
			step.new.mode = e.old.mode
		} else if e.old.omitted != "" {
			return false
		}
	case e.old.typ == special:
		p.keep(e.path, e.old, Special)
		step.new = entry{name: e.old.name}
		return e.new.typ != special
	case e.old.omitted == "":
	case e.old.backedUp:
		step.new.omitted = ""
	case p.filled[e.path]: // an ignored folder comes back with its tracked files
		p.keep(e.path, e.old, e.old.omitted)
		step.new.omitted = ""
	case step.old.typ == absent && p.moveBack(e, step):
	default:
		if !step.old.sameFile(e.old) {
			p.keep(e.path, e.old, e.old.omitted)
		}
		return false
	}
	return true
}

// moveBack plans a rename, if the change only moved something that is not held.
func (p *plan) moveBack(e edit, step *edit) bool {
	source, ok := p.moved[e.old.stamp.inode]
	if !ok || p.hidden(source.path) {
		return false
	}
	_, live, err := p.tree.stat(source.path)
	if err != nil || live.typ != e.old.typ || live.stamp.inode != e.old.stamp.inode {
		return false
	}
	step.from, step.movedIn = source.path, true
	left := e.old
	left.name = live.name
	p.claimed[source.path] = true
	p.steps[source.path] = edit{
		path: source.path, old: left, new: entry{name: live.name}, repo: source.repo, from: e.path,
	}
	return true
}

// look returns what is at a path now. A file within the size limit has its content stored.
func (p *plan) look(path string, repo int) (entry, error) {
	d, live, err := p.tree.stat(path)
	if err != nil {
		return live, err
	}
	held, _ := p.held.find(path)
	switch {
	case live.typ == symlink:
		live.content, err = d.readlink(live.name)
	case live.typ == regular && live.stamp == held.stamp:
		live = held
	case live.typ == regular:
		live, err = p.storeFile(p.ctx, d, edit{path: path, new: live}, p.sizeLimit(path, repo))
		if live.unread() {
			live = entry{name: live.name}
		}
	}
	return live, err
}

// equal reports whether what is at an edit's path is in a recorded state.
func (p *plan) equal(e edit, live, state entry) bool {
	switch {
	case live.looksLike(state):
		return true
	case live.typ != regular || state.typ != regular || live.mode != state.mode:
		return false
	case live.omitted == TooLarge && state.omitted == "": // an undo has put it there
		return live.stamp.size == state.stamp.size && p.sumAt(p.ctx, &p.tree, e.path) == state.content
	case e.role() == gitIndex:
		a, errA := p.objects.read(p.ctx, live)
		b, errB := p.objects.read(p.ctx, state)
		return errA == nil && errB == nil && sameStaged(a, b)
	}
	return false
}

// sumAt returns "" for a file that cannot be read.
func (w *locked) sumAt(ctx context.Context, t *tree, path string) string {
	d, e, err := t.stat(path)
	if err != nil {
		return ""
	}
	file, e, err := w.openFile(d, path, e)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum, _ := sumOf(ctx, file, e.stamp.size)
	return sum
}
