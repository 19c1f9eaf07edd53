package checkpoint

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// LeftOut returns what the last checkpoint does not hold at an absolute path: the path itself, a folder or link above
// it, or things under it. A path that does not exist has nothing to lose. "" asks about all the roots. It reads
// nothing in the workspace.
func (w *Workspace) LeftOut(ctx context.Context, path string) (omissions []Omission, err error) {
	err = w.withLock(ctx, func(w *locked) error {
		paths := w.roots
		if path != "" {
			paths = []string{filepath.Clean(path)}
		}
		for _, path := range paths {
			omissions = append(omissions, w.leftOut(path)...)
		}
		return nil
	})
	slices.SortFunc(omissions, func(a, b Omission) int { return strings.Compare(a.Path, b.Path) })
	return omissions, err
}

func (w *locked) leftOut(path string) []Omission {
	root := rootOf(w.roots, path)
	if _, listed := w.index.dirs[root]; root == "" || !listed {
		return []Omission{{Path: path, Reason: NotInWorkspace}}
	}
	// Find the deepest name on the way that the index knows.
	held := w.index.finder()
	at := path
	e, known := held.find(at)
	for !known && at != root {
		at = parentOf(at)
		e, known = held.find(at)
	}
	switch {
	case e.omitted != "":
		return []Omission{e.omission(at, e.omitted)}
	case e.typ == symlink && at != path:
		return []Omission{{Path: at, Reason: BehindLink}}
	case e.typ != folder || at != path:
		return nil
	}
	var omissions []Omission
	for dir, l := range w.index.dirs {
		if !l.omits || l.partial || !within(dir, path) {
			continue
		}
		for _, e := range l.entries() {
			if e.omitted != "" {
				omissions = append(omissions, e.omission(join(dir, e.name), e.omitted))
			}
		}
	}
	return omissions
}
