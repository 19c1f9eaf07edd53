package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// slip is how many edits apart two names may be for one to be a typo of the other.
const slip = 2

// nearest returns the key that name most likely misspells or misplaces, within
// limit edits, or "".
func (c *catalog) nearest(name string, limit int) string {
	name = strings.ToLower(name)
	if c.byName["terminal."+name] != nil {
		return "terminal." + name
	}
	// Most of a Hermes configuration is in other sections; spare it the search.
	if nearestSection(name, limit) == "" {
		return ""
	}
	if _, inner, _ := strings.Cut(name, "."); c.byName[inner] != nil {
		return inner
	}
	best := ""
	for _, key := range c.all {
		if d := distance(name, key.Name, limit); d <= limit {
			best, limit = key.Name, d-1
		}
	}
	return best
}

func nearestSection(name string, limit int) string {
	written := strings.ToLower(sectionOf(name))
	for _, section := range sections {
		if distance(written, section, limit) <= limit {
			return section
		}
	}
	return ""
}

// distance is the edit distance, or some number above limit.
func distance(a, b string, limit int) int {
	if gap := max(len(a)-len(b), len(b)-len(a)); gap > limit {
		return gap
	}
	return levenshtein.ComputeDistance(a, b)
}

func (c *catalog) unknownKey(name string) error {
	if near := c.nearest(name, 2*slip); near != "" {
		return fmt.Errorf("unknown key %q; did you mean %s?", name, near)
	}
	return fmt.Errorf("unknown key %q; run `hermbox config` to list the keys", name)
}

// reportUnknownKey warns on every run of a likely typo or a pin that does
// nothing. Other unknown keys may be a newer Hermes's, and are left to Findings.
func (c *Config) reportUnknownKey(from origin, name string) {
	const notApplied = "%s: unknown key %q is not applied"
	section := nearestSection(name, slip)
	if section == "" && strings.Contains(name, ".") {
		return // it is Hermes's own, as most keys are
	}
	near := c.catalog.nearest(name, slip)
	if near == "" && !slices.Contains(sections, sectionOf(name)) {
		near = section
	}
	switch {
	case near != "":
		c.warn("misspelt key", notApplied+"; did you mean %s?", from, name, near)
	case section == "" || isShared(section):
	case from.managed():
		c.warn("unknown key", notApplied, from, name)
	default:
		c.note(Warn, "unknown key", notApplied, from, name)
	}
}

func (c *Config) reportUnknownVariable(from origin) {
	upper := strings.ToUpper(from.variable)
	near := c.catalog.byVariable[upper]
	if leaf, ok := strings.CutPrefix(upper, terminalPrefix); ok && near == nil {
		near = c.catalog.byName[c.catalog.nearest("terminal."+leaf, slip)]
		if distance(leaf, "ENV", slip) <= slip {
			near = c.catalog.byName[keyBackend]
		}
	}
	switch {
	case near != nil && near.variable != "":
		c.warn("misspelt variable", "%s: this variable is not applied; did you mean %s?", from, near.variable)
	case from.source != fromEnvironment: // terminal emulators set such names too
		c.note(Warn, "unknown variable", "%s: hermbox does not apply this variable", from)
	}
}
