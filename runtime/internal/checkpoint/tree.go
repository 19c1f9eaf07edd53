package checkpoint

import (
	"io/fs"
	"slices"
	"strings"
)

// A tree opens directories under the roots by their paths. It keeps the way to the last one open, so that going
// through sorted paths is cheap. It serves one goroutine.
type tree struct {
	roots []string
	// With modes, a folder whose owner lacks one of the permissions in need is given them.
	modes *modes
	need  uint32
	way   []openDir
}

type openDir struct {
	path string
	dir  dir
}

// rootOf returns "" for a path under no root.
func rootOf(roots []string, path string) string {
	for _, root := range roots {
		if within(path, root) {
			return root
		}
	}
	return ""
}

// dir returns a handle that lasts until the tree's next call.
func (t *tree) dir(path string) (dir, error) {
	root := rootOf(t.roots, path)
	if root == "" {
		return 0, fs.ErrNotExist
	}
	if err := t.startAbove(root); err != nil {
		return 0, err
	}
	for len(t.way) > 1 && !within(path, t.way[len(t.way)-1].path) {
		t.closeFrom(len(t.way) - 1)
	}
	for {
		last := t.way[len(t.way)-1]
		if last.path == path {
			return last.dir, nil
		}
		name, _, _ := strings.Cut(path[len(last.path)+1:], "/")
		next := path[:len(last.path)+1+len(name)]
		if t.modes != nil {
			if err := t.modes.widen(last.dir, next, t.need); err != nil {
				return 0, err
			}
		}
		d, err := last.dir.open(name)
		if err != nil {
			return 0, err
		}
		t.way = append(t.way, openDir{next, d})
	}
}

// parent returns the directory that path is in, and its name there. path may be a root.
func (t *tree) parent(path string) (dir, string, error) {
	parent, name := split(path)
	if !slices.Contains(t.roots, path) {
		d, err := t.dir(parent)
		return d, name, err
	}
	if err := t.startAbove(path); err != nil {
		return 0, name, err
	}
	return t.way[0].dir, name, nil
}

func (t *tree) startAbove(root string) error {
	above := parentOf(root)
	if len(t.way) > 0 && t.way[0].path == above {
		return nil
	}
	t.close()
	d, err := openPath(above)
	if err == nil {
		t.way = append(t.way, openDir{above, d})
	}
	return err
}

// stat gives an absent entry for a path that is missing or lies behind a link.
func (t *tree) stat(path string) (dir, entry, error) {
	d, name, err := t.parent(path)
	if gone(err) {
		return d, entry{name: name}, nil
	}
	if err != nil {
		return d, entry{}, err
	}
	e, err := d.stat(name)
	if t.modes != nil && e.typ == folder {
		e.mode = t.modes.proper(path, e.mode)
	}
	return d, e, err
}

// holds is false for a name that cannot be looked at.
func (d dir) holds(name string) bool {
	e, _ := d.stat(name)
	return e.typ != absent
}

// read returns a regular file's content, or nothing.
func (t *tree) read(path string, limit int64) []byte {
	d, name, err := t.parent(path)
	if err != nil {
		return nil
	}
	return readFile(d, name, limit)
}

func readFile(d dir, name string, limit int64) []byte {
	file, e, err := d.openFile(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	if e.stamp.size > limit {
		return nil
	}
	data, _ := readUpTo(file, e.stamp.size)
	return data
}

// close leaves the tree usable.
func (t *tree) close() { t.closeFrom(0) }

func (t *tree) closeFrom(depth int) {
	for _, open := range t.way[depth:] {
		open.dir.close()
	}
	t.way = t.way[:depth]
}
