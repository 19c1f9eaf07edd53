package checkpoint

import (
	"errors"
	"io/fs"
	"slices"
)

// add plans a step if it can be taken, and taken back. Otherwise an optional step is passed over.
func (p *plan) add(step edit, optional bool) error {
	refuse := func(reason string) error {
		if !optional {
			p.conflict(step.path, reason)
		}
		return nil
	}
	if step.new.typ != absent && !p.ensureParent(step) {
		return refuse("has lost its folder since")
	}
	if !p.mayChange(step) {
		return refuse("belongs to another user, or is read-only")
	}
	if step.old.typ == regular && step.old.omitted != "" && !step.onlyMode() {
		d, _, err := p.tree.parent(step.path)
		if err != nil {
			return err
		}
		if step.old.stamp.size <= p.spare && p.hasSpace(step.old.stamp.size) {
			p.spare -= step.old.stamp.size
			live := step.old
			live.omitted = ""
			if step.old, err = p.storeFile(p.ctx, d, edit{path: step.path, new: live}, maxKept); err != nil {
				return err
			}
		}
		if step.old.content == "" && step.new.typ == absent {
			p.keep(step.path, step.old, step.old.omitted)
			return nil
		}
		if step.old.content == "" {
			return refuse("cannot be copied before it is replaced: move it away")
		}
	}
	p.steps[step.path] = step
	return nil
}

// setAside keeps a file that was moved onto a held path under another name, since it may be the only copy.
func (p *plan) setAside(e edit) error {
	step, replaced := p.steps[e.path]
	if !replaced || step.old.typ != regular {
		return nil
	}
	for path := e.path + ".moved-in"; ; path += "~" {
		_, live, err := p.tree.stat(path)
		if err != nil {
			return err
		}
		if _, planned := p.steps[path]; !planned && live.typ == absent {
			aside := edit{path: path, old: live, new: step.old}
			aside.new.name = live.name
			p.steps[path] = aside
			p.keep(path, aside.new, MovedIn)
			return nil
		}
	}
}

// ensureParent reports whether a step will have its folder. Git deletes its own when they are empty, so those are
// made again.
func (p *plan) ensureParent(step edit) bool {
	parent := parentOf(step.path)
	if planned, ok := p.steps[parent]; ok || rootOf(p.roots, parent) == "" {
		return !ok || planned.new.typ == folder
	}
	_, live, err := p.tree.stat(parent)
	if err != nil || live.typ != absent || step.repo == 0 || len(parent) <= step.repo {
		return live.typ == folder
	}
	made := edit{path: parent, old: live, repo: step.repo, new: entry{
		name: live.name, typ: folder, mode: 0o755, uid: step.new.uid, gid: step.new.gid,
	}}
	if !p.ensureParent(made) {
		return false
	}
	p.steps[parent] = made
	return true
}

// mayChange finds beforehand the usual reason for a step to fail: a container wrote as root.
func (p *plan) mayChange(step edit) bool {
	if step.onlyMode() {
		return self == 0 || step.old.uid == self
	}
	d, _, err := p.tree.parent(step.path)
	if err != nil {
		return true // it has yet to be made
	}
	parent, _ := d.stat(".")
	return parent.lacks(0o300) || d.writable()
}

// checkEmptied makes sure that a folder which is to go has nothing else in it. The steps under it are settled.
func (p *plan) checkEmptied(step edit) error {
	if step.old.typ != folder || step.new.typ == folder || step.from != "" {
		return nil
	}
	d, err := p.tree.dir(step.path)
	var names []string
	if err == nil {
		names, err = d.names(p.limits.Files)
	}
	original := p.target[step.path]
	stays := original.new.omitted
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	empty := err == nil
	slices.Sort(names)
	for _, name := range names {
		path := join(step.path, name)
		if inner, ok := p.steps[path]; ok && inner.new.typ == absent {
			continue
		}
		removed, err := p.removeBookkeeping(edit{path: path, repo: step.repo})
		if err != nil {
			return err
		}
		if removed {
			continue
		}
		empty = false
		_, mentioned := p.target[path]
		held, _ := p.held.find(path)
		switch {
		case mentioned, original.new.omitted != "", original.bookkeeping() && !p.removesRepo(step):
		case held.omitted != "" || held.typ == special || p.hidden(path):
			if held.omitted != "" && held.omitted != Hidden {
				p.keep(path, held, held.omitted)
			}
		default:
			p.conflict(path, "was created since")
		}
	}
	switch {
	case empty:
	case step.new.typ != absent:
		p.conflict(step.path, "holds something that is not the change's to remove")
	default:
		delete(p.steps, step.path)
		if stays != "" && p.target[parentOf(step.path)].new.omitted == "" {
			p.keep(step.path, step.old, stays)
		}
	}
	return nil
}

// removeBookkeeping plans to remove what git has since added in passing to a repository that is to go.
func (p *plan) removeBookkeeping(e edit) (bool, error) {
	if !p.removesRepo(e) || p.hidden(e.path) {
		return false, nil
	}
	var err error
	if e.old, err = p.look(e.path, e.repo); err != nil {
		return false, err
	}
	e.new = entry{name: e.old.name}
	if _, mentioned := p.target[e.path]; mentioned || e.old.typ != folder && !e.bookkeeping() {
		return false, nil
	}
	if err := p.add(e, true); err != nil {
		return false, err
	}
	err = p.checkEmptied(e)
	_, planned := p.steps[e.path]
	return planned, err
}
