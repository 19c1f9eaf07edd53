package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
	"github.com/hermbox/hermbox/internal/statefile"
)

const policyFormat = 1

// A policyText is the text of a managed directory's files. An absent file's is empty.
type policyText struct {
	Config string `json:"config"`
	Env    string `json:"env"`
}

// A lastGood is the copy of a managed policy that stands in while its files are broken.
type lastGood struct {
	path    string
	text    policyText
	stored  policyText // what path holds
	err     error      // why path could not be read
	unsaved bool       // text is newer than what path holds
}

// readLastGood prefers the stored copy, which another process may have renewed, to
// the one that this process remembers.
func readLastGood(source Source, dir string, remembered lastGood) lastGood {
	name := fmt.Sprintf("%x.json", sha256.Sum256([]byte(dir)))
	good := lastGood{path: filepath.Join(source.sharedRoot(), "hermbox", "managed", name)}
	good.stored, good.err = statefile.Load[policyText](good.path, policyFormat)
	good.text = good.stored
	if remembered.path == good.path && (good.err != nil || remembered.unsaved) {
		good.text = remembered.text
	}
	return good
}

// save writes only what differs from the stored copy, and removes a copy of nothing.
func (g *lastGood) save(text policyText) (err error) {
	g.text = text
	switch {
	case g.err != nil && !isAbsent(g.err) && !errors.Is(g.err, statefile.ErrDamaged):
		if text != (policyText{}) {
			err = g.err // it may be a later hermbox's
		}
	case text == g.stored:
	case text == policyText{}:
		if err = os.Remove(g.path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	default:
		err = statefile.Save(g.path, policyFormat, text)
	}
	g.unsaved = err != nil
	return err
}

// saveLastGood keeps the managed files that are in force. One with a near miss or a wrong
// value does not replace an earlier copy, but is better than none.
func (c *Config) saveLastGood() {
	m := &c.managed
	if err := m.good.save(m.textWithout(c.hasFlaws)); err != nil {
		c.note(Warn, managedLabel, "the last good copy of the policy cannot be updated: %v; make %s writable",
			err, filepath.Dir(m.good.path))
	}
}

// textWithout returns the text in force, with the last good copy for each flawed file that has one.
func (m *managedScope) textWithout(isFlawed func(path string) bool) policyText {
	text := m.text
	if m.good.text.Config != "" && isFlawed(m.path(configName)) {
		text.Config = m.good.text.Config
	}
	if m.good.text.Env != "" && isFlawed(m.path(envName)) {
		text.Env = m.good.text.Env
	}
	return text
}

func (m *managedScope) hasNearMiss(path string) bool {
	return slices.ContainsFunc(m.nearMisses, func(miss mistake) bool { return miss.source == path })
}

func (c *Config) hasFlaws(path string) bool {
	for _, key := range c.catalog.applied {
		for _, o := range c.settings[key.Name].offers {
			if o.wrong != nil && o.source == path {
				return true
			}
		}
	}
	return c.managed.hasNearMiss(path)
}

// keepLostPins restores the last good policy's pins that the files no longer have, and
// reports whether there were any. A near miss may be all that is left of them.
func (c *Config) keepLostPins() (kept bool) {
	earlier := &Config{catalog: c.catalog, managed: managedScope{location: c.managed.location}}
	text := c.managed.textWithout(c.managed.hasNearMiss)
	if text == c.managed.text {
		return false
	}
	earlier.managed.useEnv(text.Env)
	earlier.managed.useConfig(text.Config)
	if earlier.mergeLayers(&yamlfile.Node{}) != nil {
		return false
	}
	for name, old := range earlier.settings {
		if now := c.settings[name]; old.pinned() && old.applied() && (now == nil || !now.pinned()) {
			pin := old.winner()
			pin.line = 0 // the file has changed since
			c.add(old.path, old.key, pin)
			kept = true
		}
	}
	return kept
}
