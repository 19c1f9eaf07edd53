package checkpoint

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
)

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
