package config

import (
	"slices"
	"strings"
)

// Value is a setting as it is shown, with secrets masked.
type Value struct {
	Key    string `json:"key"`
	Value  any    `json:"value"`
	Origin string `json:"origin"`
	Pinned bool   `json:"pinned"` // for a section: any key in it is

	// NotApplied marks a key that hermbox keeps but does not act on.
	NotApplied bool `json:"not_applied,omitempty"`
	// Problem says why Value, then shown as written, is wrong.
	Problem string `json:"problem,omitempty"`
	Help    string `json:"help,omitempty"`
}

// Candidate is what one layer offers for a key, with secrets masked.
type Candidate struct {
	Key     string `json:"key"`
	Layer   string `json:"layer"`
	Origin  string `json:"origin"`
	Value   any    `json:"value"`
	Won     bool   `json:"won"` // several do when deny lists add up
	Problem string `json:"problem,omitempty"`
}

// Get returns a key's value, or a section's or map's values as nested maps.
// It reports false for a key that is neither known nor set.
func (c *Config) Get(key string) (Value, bool) {
	if len(c.under(key)) == 0 {
		return Value{}, false
	}
	mask, leaves := c.newMasker(), c.shown(key)
	if len(leaves) == 1 && leaves[0].name == key {
		return mask.show(leaves[0]), true
	}
	tree := map[string]any{}
	section := Value{Key: key, Value: tree, NotApplied: true}
	var origins, problems []string
	for _, s := range leaves {
		leaf := mask.show(s)
		place(tree, s.pathBelow(key), leaf.Value)
		section.Pinned = section.Pinned || leaf.Pinned
		section.NotApplied = section.NotApplied && leaf.NotApplied
		if leaf.Problem != "" {
			problems = append(problems, leaf.Problem)
		}
		for _, o := range s.inForce() {
			if file := (origin{layer: o.layer, source: o.source}).String(); !slices.Contains(origins, file) {
				origins = append(origins, file)
			}
		}
	}
	section.Origin, section.Problem = strings.Join(origins, " + "), strings.Join(problems, "\n")
	return section, true
}

// All returns every key that hermbox applies or that some layer sets, sorted.
func (c *Config) All() []Value {
	mask := c.newMasker()
	var values []Value
	for _, name := range c.names {
		if s := c.settings[name]; c.isListed(s) {
			values = append(values, mask.show(s))
		}
	}
	return values
}

// Explain returns the value of each layer that sets a key, weakest first, or
// those of every key in a section. It returns nil for an unknown key.
func (c *Config) Explain(key string) []Candidate {
	mask := c.newMasker()
	var candidates []Candidate
	for _, s := range c.shown(key) {
		for i, o := range s.offers {
			candidate := Candidate{
				Key: s.name, Layer: o.layer.String(), Origin: o.String(),
				Value: mask.setting(s, o.value), Won: i >= s.firstInForce(),
			}
			if o.wrong != nil {
				candidate.Problem = s.name + " " + o.wrong.Error()
			}
			candidates = append(candidates, candidate)
		}
	}
	return candidates
}

// shown returns the leaves that make up a name's value.
func (c *Config) shown(name string) []*setting {
	all := c.under(name)
	if s := c.settings[name]; s != nil && (len(all) == 1 || s.problem() != nil) {
		return all[:1]
	}
	listed := slices.DeleteFunc(slices.Clone(all), func(s *setting) bool { return !c.isListed(s) })
	if len(listed) > 0 {
		return listed
	}
	return all
}

// isListed leaves out defaults that mean nothing here, and a map whose entries
// stand for it.
func (c *Config) isListed(s *setting) bool {
	if _, isMap := s.value().(map[string]string); isMap && len(c.under(s.name)) > 1 {
		return false
	}
	return s.applied() || s.winner().layer != layerDefault
}

func (m masker) show(s *setting) Value {
	v := Value{Key: s.name, Value: s.value(), Pinned: s.pinned(), NotApplied: !s.applied()}
	var origins []string
	for _, o := range s.inForce() {
		origins = append(origins, o.String())
	}
	v.Origin = strings.Join(origins, " + ")
	if err := s.problem(); err != nil {
		v.Problem = err.Error()
	}
	if v.Value == nil {
		v.Value = s.winner().value
	}
	if s.key != nil {
		v.Help = s.key.Help
	}
	v.Value = m.setting(s, v.Value)
	return v
}

// pathBelow returns the part of the setting's path that lies below a dotted name.
func (s *setting) pathBelow(name string) []string {
	path, covered := slices.Clone(s.path), len(name)+1
	for covered > len(path[0]) {
		covered -= len(path[0]) + 1
		path = path[1:]
	}
	path[0] = path[0][covered:]
	return path
}

func place(tree map[string]any, path []string, value any) {
	for _, part := range path[:len(path)-1] {
		inner, ok := tree[part].(map[string]any)
		if !ok {
			inner = map[string]any{}
			tree[part] = inner
		}
		tree = inner
	}
	tree[path[len(path)-1]] = value
}
