package checkpoint

// A sharedFile is what the names of one file have in common.
type sharedFile struct {
	inode   uint64
	mtime   int64
	mode    uint32
	content string
}

func (e entry) shared() sharedFile {
	return sharedFile{e.stamp.inode, e.stamp.mtime, e.mode, e.content}
}

// findOtherNames returns the paths that the undo leaves alone, of the files to which it gives back a hard link.
func (j *journal) findOtherNames() map[sharedFile]string {
	others := map[sharedFile]string{}
	edited, wanted := map[string]bool{}, map[sharedFile]int64{}
	for _, e := range j.edits {
		edited[e.path] = true
		if e.new.linked {
			wanted[e.new.shared()] = e.new.stamp.ctime
		}
	}
	if len(wanted) == 0 {
		return others
	}
	for dir, l := range j.index.dirs {
		for _, e := range l.entries() {
			path := join(dir, e.name)
			if seen, ok := wanted[e.shared()]; ok && e.isHeldFile() && !edited[path] && j.existedAt(path, seen) {
				others[e.shared()] = path
			}
		}
	}
	return others
}

// existedAt tells a file from a later one that was given its inode. An unknown time rules nothing out.
func (j *journal) existedAt(path string, ctime int64) bool {
	d, name, err := j.tree.parent(path)
	return err == nil && (ctime == 0 || d.born(name) <= ctime)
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
