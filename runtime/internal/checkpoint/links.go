package checkpoint

import "slices"

// A sharedFile is what the names of one file have in common.
type sharedFile struct {
	inode   uint64
	mode    uint32
	content string
}

func (e entry) shared() sharedFile {
	return sharedFile{e.stamp.inode, e.mode, e.content}
}

// findOtherNames returns the paths that the undo leaves alone, of the files to which it gives back a hard link.
func (j *journal) findOtherNames() map[sharedFile]string {
	others := map[sharedFile]string{}
	if !slices.ContainsFunc(j.edits, func(e edit) bool { return e.new.linked }) {
		return others
	}
	edited := map[string]bool{}
	for _, e := range j.edits {
		edited[e.path] = true
	}
	for dir, l := range j.index.dirs {
		for _, e := range l.entries() {
			if path := join(dir, e.name); e.isHeldFile() && !edited[path] {
				others[e.shared()] = path
			}
		}
	}
	return others
}

// stageLink makes a file another name of one that is there or staged, as it was before. If it cannot, the
// file is copied.
func (j *journal) stageLink(d dir, name string, e entry) bool {
	other, ok := j.otherNames[e.shared()]
	if !ok || !e.linked {
		return false
	}
	source := tree{roots: j.Roots}
	defer source.close()
	from, live, err := source.stat(other)
	if err != nil || live.typ != regular || from.link(live.name, d, name) != nil {
		return false
	}
	// What was linked may have been swapped in a moment ago.
	linked, _ := d.stat(name)
	if file, opened, err := d.openFile(name); err == nil {
		defer file.Close()
		if sum, _ := sumOf(j.ctx, file, opened.stamp.size); sum == e.content && opened.mode == e.mode {
			return true
		}
	}
	_ = d.remove(linked) // or making the copy fails
	return false
}
