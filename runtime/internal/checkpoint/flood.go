package checkpoint

// A flood is a mass of files that one change made and later ones deleted or rewrote. Dropping their contents frees the
// space at once, where merging would first give up all the work that came before them.

// findFlood returns the paths of the largest flood, if there is one. It spares what the workspace has now, what the
// last change needs, and what a person wrote.
func (w *locked) findFlood(history []*record) map[string]bool {
	counted, _ := w.contentsInUse(history[len(history)-1:])
	makers := map[string]*record{} // nil for a path that is spared
	sizes := map[string]int64{}
	for _, r := range history[:len(history)-1] {
		for _, e := range r.edits {
			if _, known := makers[e.path]; !known && e.old.typ == absent {
				makers[e.path] = r
			} else if !known {
				makers[e.path] = nil
			}
			if e.repo > 0 || e.movedIn || r.Kind == Outside && e.new.typ != absent {
				makers[e.path] = nil
			}
			for _, version := range []entry{e.old, e.new} {
				if version.isHeldFile() && !counted[version.content] {
					counted[version.content] = true
					sizes[e.path] += version.stamp.size
				}
			}
		}
	}
	totals, counts := map[*record]int64{}, map[*record]int64{}
	var largest *record
	for path, size := range sizes {
		if r := makers[path]; r != nil {
			totals[r] += size
			counts[r]++
			if totals[r] > max(totals[largest], w.limits.StoreSize/16) {
				largest = r
			}
		}
	}
	flood := map[string]bool{}
	for path, size := range sizes {
		// Its smaller files are more likely to be work.
		if largest != nil && makers[path] == largest && size >= totals[largest]/counts[largest]/2 {
			flood[path] = true
		}
	}
	return flood
}

// dropContents has all changes but the last leave these paths out.
func (w *locked) dropContents(history []*record, paths map[string]bool) error {
	for _, r := range history[:len(history)-1] {
		dropped := false
		for i := range r.edits {
			e := &r.edits[i]
			for _, version := range []*entry{&e.old, &e.new} {
				if paths[e.path] && version.isHeldFile() {
					version.omitted, version.content, dropped = Dropped, "", true
				}
			}
		}
		if dropped {
			if err := w.saveRecord(w.changeFile(r.ID), r); err != nil {
				return err
			}
		}
	}
	w.notify("to save space, earlier versions of the largest files that commands made were dropped")
	return nil
}
