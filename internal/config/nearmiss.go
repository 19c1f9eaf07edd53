package config

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
)

// An unknownLeaf is a value in a config.yaml that no known key names.
type unknownLeaf struct {
	origin
	name  string
	value *yamlfile.Node
}

// A near miss can refuse commands, so each rule here must leave Hermes's own keys alone.

// meantBy returns the key that a leaf very likely misspells or misplaces, if any.
func (c *Config) meantBy(leaf unknownLeaf) *knownKey {
	name := strings.ToLower(strings.TrimSpace(yamlfile.PlainSpaces(leaf.name)))
	path := strings.Split(strings.NewReplacer("-", "_", " ", "_").Replace(name), ".")
	if key := c.catalog.misspelt(path); key != nil {
		return key
	}
	if key := c.catalog.nested(path, leaf.value); key != nil {
		return key
	}
	if key := c.catalog.outsideItsSection(path); key != nil {
		return key
	}
	// A section's own line may have been lost, which leaves its keys to the one above. Other
	// sections have such keys too, so the value must fit, and the file must lack the real key.
	if key := c.catalog.guessFromValue(path, leaf.value); key != nil && !c.settings[key.Name].isSetIn(leaf.source) {
		return key
	}
	return nil
}

// misspelt matches a key's section and the rest of its name separately.
func (c *catalog) misspelt(path []string) (best *knownKey) {
	section := meantSection(path[0])
	switch {
	case section == "":
		return nil
	case len(path) == 1:
		return c.byName[section]
	case section == "approvals" && strings.HasPrefix(path[1], "deny"): // deny_list, deny_patterns
		return c.byName[KeyDeny]
	case section+"."+path[1] == keyOldBackend:
		return c.byName[KeyBackend]
	}
	limit := maxTypoEdits
	for _, key := range c.all {
		rest, inSection := strings.CutPrefix(key.Name, section+".")
		if !inSection || len(path) > 2 && !key.Type.isMap() || !isTypo(path[1], rest) {
			continue
		}
		if d := distance(path[1], rest, limit); d <= limit {
			best, limit = key, d-1
		}
	}
	return best
}

// nested finds a whole key that is indented under another section.
func (c *catalog) nested(path []string, value *yamlfile.Node) *knownKey {
	for i := 1; i < len(path); i++ {
		name := strings.Join(path[i:], ".")
		if name == keyOldBackend {
			name = KeyBackend
		}
		key := c.byName[name]
		if key == nil {
			continue
		}
		// Where users choose the names, "terminal" may be a server with a timeout of its own.
		if i == 1 && !slices.Contains(namedSections, path[0]) || name == KeyDeny ||
			name == KeyBackend && c.isSandbox(value) {
			return key
		}
	}
	return nil
}

// outsideItsSection finds a key that is not indented, or is in another of hermbox's sections.
func (c *catalog) outsideItsSection(path []string) *knownKey {
	last := path[len(path)-1]
	switch {
	case len(path) == 1 && (last == "env_type" || last == "terminal_backend"):
		return c.byName[KeyBackend]
	case len(path) == 1 && c.byVariable[strings.ToUpper(last)] != nil:
		return c.byVariable[strings.ToUpper(last)]
	case len(path) == 2 && slices.Contains(sections, path[0]) && !isShared(path[0]):
		if !strings.Contains(last, "_") && last != "backend" && last != "deny" {
			return nil // a word such as "mode" suits any section
		}
	case len(path) > 1:
		if _, key := c.split("terminal." + path[0]); key != nil && key.Type.isMap() {
			return key
		}
		return nil
	}
	for _, key := range c.all {
		_, rest, _ := strings.Cut(key.Name, ".")
		if rest == last && (key.applied || sectionOf(key.Name) == "terminal") {
			return key
		}
	}
	return nil
}

func (c *catalog) guessFromValue(path []string, value *yamlfile.Node) *knownKey {
	switch {
	case len(path) != 2:
		return nil
	case path[1] == "deny" && value.Kind == yamlfile.List && len(value.Children) > 0:
		return c.byName[KeyDeny]
	case !c.isSandbox(value):
		return nil
	case path[1] == "backend", path[0] == "terminal" && !strings.Contains(path[1], "_"): // type, env, sandbox
		return c.byName[KeyBackend]
	}
	return nil
}

// isSandbox reports whether value names a backend that has settings, as all but local do.
func (c *catalog) isSandbox(value *yamlfile.Node) bool {
	name := strings.ToLower(strings.TrimSpace(value.Text))
	return slices.ContainsFunc(c.applied, func(key *knownKey) bool { return slices.Contains(key.owners, name) })
}

// meantSection returns the section of hermbox's that word is or misspells, or "".
func meantSection(word string) string {
	for _, section := range sections {
		// Three letters are too few to tell: lsp and acp are sections of Hermes's.
		if word == section || len(section) > 3 && isTypo(word, section) {
			return section
		}
	}
	return ""
}

// isTypo allows a short word only one edit, or its own letters in another order.
func isTypo(written, word string) bool {
	d := distance(written, word, maxTypoEdits)
	if d == maxTypoEdits && len(word) <= 4 {
		return slices.Equal(slices.Sorted(slices.Values([]byte(written))), slices.Sorted(slices.Values([]byte(word))))
	}
	return d <= maxTypoEdits
}
