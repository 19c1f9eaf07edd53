package checkpoint

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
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

var self = uint32(os.Geteuid())

// lacks reports whether a chmod by this process would gain it one of the owner's permissions in need.
func (e entry) lacks(need uint32) bool { return self != 0 && e.uid == self && e.mode&need != need }

// modes gives the owner permissions that a command took away, for a while. Each is first written to a log, so that
// the next process takes it away again if this one is killed.
type modes struct {
	log    string
	mu     sync.Mutex
	logged bool
	due    map[string]uint32 // the mode that each path is to be left with
}

func (m *modes) grant(d dir, path string, e entry, need uint32) error {
	var record encoder
	record.text(path)
	record.small(int(e.mode))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.logged = true
	if err := appendFile(m.log, record.frame(nil)); err != nil {
		return err
	}
	return d.chmod(e.name, e.mode|need)
}

// during grants permissions while work runs, if they are lacking.
func (m *modes) during(d dir, path string, e entry, need uint32, work func() error) error {
	if !e.lacks(need) {
		return work()
	}
	if err := m.grant(d, path, e, need); err != nil {
		return err
	}
	err := work()
	setMode(d, e.name, e.mode)
	return err
}

// widen grants permissions on a folder until restore.
func (m *modes) widen(d dir, path string, need uint32) error {
	_, name := split(path)
	e, err := d.stat(name)
	if err != nil || e.typ != folder || !e.lacks(need) {
		return err
	}
	m.due[path] = m.proper(path, e.mode)
	return m.grant(d, path, e, need)
}

// proper returns the mode that a folder would have without what it was granted.
func (m *modes) proper(path string, mode uint32) uint32 {
	if due, ok := m.due[path]; ok && due|0o700 == mode|0o700 {
		return due
	}
	return mode
}

// load takes over what a killed process had granted.
func (m *modes) load() error {
	data, err := os.ReadFile(m.log)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	m.logged = true
	for d, rest, ok := nextFrame(data); ok; d, rest, ok = nextFrame(rest) {
		path := d.text()
		m.due[path] = m.proper(path, uint32(d.small()))
	}
	return err
}

// restore sets the modes that are due, from the deepest up.
func (m *modes) restore(roots []string) {
	t := tree{roots: roots}
	defer t.close()
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(m.due))) {
		if d, name, err := t.parent(path); err == nil {
			setMode(d, name, m.due[path])
		}
	}
	clear(m.due)
	if m.logged {
		os.Remove(m.log)
		m.logged = false
	}
}

// setMode changes only the owner's permissions. If others differ too, somebody has set the mode since.
func setMode(d dir, name string, mode uint32) {
	if e, err := d.stat(name); err == nil && e.mode != mode && e.mode|0o700 == mode|0o700 {
		_ = d.chmod(name, mode) // the next scan records a mode that stays
	}
}
