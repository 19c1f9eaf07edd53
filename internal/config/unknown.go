package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxTypoEdits is how many edits apart two names may be for one to be a typo of the other.
const maxTypoEdits = 2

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
	if near := c.nearest(name, 2*maxTypoEdits); near != "" {
		return fmt.Errorf("unknown key %q; did you mean %s?", name, near)
	}
	return fmt.Errorf("unknown key %q; run `hermbox config` to list the keys", name)
}

func lastPart(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

const removeUnlessNeeded = "remove it unless Hermes needs it"

// checkUnknownLeaf reports a likely mistake, and a pin that does nothing. Other unknown
// keys may be a newer Hermes's, and are left to Findings.
func (c *Config) checkUnknownLeaf(leaf unknownLeaf) {
	if slices.Contains(hermesKeys, leaf.name) {
		return
	}
	written := sectionOf(leaf.name)
	section := meantSection(strings.ToLower(written))
	m := mistake{origin: leaf.origin, key: c.meantBy(leaf), value: leaf.value}
	switch {
	case m.key != nil && lastPart(leaf.name) == lastPart(m.key.Name) && (section == written || section == ""):
		m.cause = fmt.Sprintf("%q is in the wrong place; check its indentation: did you mean %s?",
			leaf.name, m.key.Name)
	case m.key != nil:
		m.cause = fmt.Sprintf("unknown key %q is not applied; did you mean %s?", leaf.name, m.key.Name)
	case section == "" || section == written && isShared(section):
		return // it is Hermes's own, as most keys are
	case section != written:
		m.cause = fmt.Sprintf("unknown key %q is not applied; did you mean %s?", leaf.name, section)
	case leaf.managed():
		c.warn("unknown key", "%s: unknown key %q is not applied; %s", leaf.origin, leaf.name, removeUnlessNeeded)
		return
	default:
		c.note(Warn, "unknown key", "%s: unknown key %q is not applied; %s", leaf.origin, leaf.name, removeUnlessNeeded)
		return
	}
	c.reportMistake(m)
}
