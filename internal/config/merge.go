package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
)

// mergeLayers fills in the settings from the weakest layer to the strongest.
// The call's layer is slotted in later, by With.
func (c *Config) mergeLayers(profileConfig *yamlfile.Node) error {
	c.settings = make(map[string]*setting, 2*len(c.catalog.all))
	for _, key := range c.catalog.all {
		c.addTyped(key, offer{origin: origin{source: fromDefault}, value: key.Default})
	}
	variables := c.variableLayers()
	launch, profileEnv, managedEnv := variables[0], variables[1], variables[2]

	c.addVariables(profileEnv, terminalPrefix)
	c.addVariables(launch, terminalPrefix)
	for _, pair := range c.source.Overlay {
		if err := c.addOverlay(pair); err != nil {
			return fmt.Errorf("--overlay: %w", err)
		}
	}
	c.addFile(origin{layer: layerProfileConfig, source: filepath.Join(c.profile, c.configName)}, profileConfig)
	// Hermes lets the media variables beat the user's config.yaml.
	c.addVariables(launch, mediaPrefix)
	c.addVariables(profileEnv, mediaPrefix)

	c.addVariables(managedEnv, terminalPrefix)
	c.addVariables(managedEnv, mediaPrefix)
	if c.managed.config != nil {
		c.addFile(origin{layer: layerManagedConfig, source: c.managed.path(configName)}, c.managed.config)
	}
	for _, key := range c.catalog.applied {
		if key.Fallback != "" {
			c.addFallback(key)
		}
	}

	for _, layer := range variables {
		c.checkVariables(layer.origin, layer.entries)
	}
	for _, leaf := range c.unknown {
		c.checkUnknownLeaf(leaf)
	}
	if len(c.managed.nearMisses) > 0 {
		kept := c.keepLostPins()
		c.reportNearMisses(kept)
	}

	c.names = slices.Sorted(maps.Keys(c.settings))
	c.dropReshaped()
	for _, name := range c.names {
		c.warnOfLosses(c.settings[name])
	}
	return nil
}

const (
	terminalPrefix = "TERMINAL_"
	mediaPrefix    = "HERMES_MEDIA_"
)

type variableLayer struct {
	origin
	entries []dotenv.Entry
}

// variableLayers returns where variables come from, in the order in which they override each other.
func (c *Config) variableLayers() [3]variableLayer {
	return [3]variableLayer{
		{origin{layer: layerLaunch, source: fromEnvironment}, c.source.entries()},
		{origin{layer: layerProfileEnv, source: filepath.Join(c.profile, envName)}, c.profileEnv},
		{origin{layer: layerManagedEnv, source: c.managed.path(envName)}, c.managed.env},
	}
}

// addVariables adds the last assignment of each variable with the prefix.
func (c *Config) addVariables(layer variableLayer, prefix string) {
	from := layer.origin
	var relevant []dotenv.Entry
	last := map[string]int{}
	for _, e := range layer.entries {
		if strings.HasPrefix(e.Name, prefix) {
			last[e.Name] = len(relevant)
			relevant = append(relevant, e)
		}
	}
	for i, e := range relevant {
		from.line, from.variable = e.Line, e.Name
		switch key := c.catalog.byVariable[e.Name]; {
		case last[e.Name] != i || key == nil:
		case e.Fault != "":
			// Skipping the line would let a mistyped backend run on the host.
			c.addTyped(key, offer{origin: from, wrong: fmt.Errorf("cannot be read: %s", e.Fault)})
		default:
			c.addKnown(from, key, key.parseVariable(e.Value))
		}
	}
}

func (c *Config) addOverlay(pair string) error {
	name, text, found := strings.Cut(pair, "=")
	if !found {
		return fmt.Errorf("%q is not key=value", pair)
	}
	if _, key := c.catalog.split("terminal." + name); key != nil {
		name = "terminal." + name
	}
	path, key := c.catalog.split(name)
	if key == nil || key.Name != name && key.Type != Map {
		return c.catalog.unknownKey(name)
	}
	n := key.parseText(text, nil)
	if key.Name != name {
		n = mapOf(path[len(path)-1], yamlfile.Node{Kind: yamlfile.Scalar, Text: text})
	}
	if _, err := key.convert(n); err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	if !key.applied {
		c.warn("overlay", "--overlay %s has no effect: hermbox does not apply that key", name)
	}
	c.addKnown(origin{layer: layerLaunch, source: fromOverlay}, key, n)
	return nil
}

// addFile adds a config.yaml. As in Hermes, the backend's old key counts where its new one is not set.
func (c *Config) addFile(from origin, root *yamlfile.Node) {
	c.addTree(from, nil, root)
	isOld := func(leaf unknownLeaf) bool { return leaf.name == keyOldBackend }
	i := slices.IndexFunc(c.unknown, isOld)
	if i < 0 {
		return
	}
	old, backend := c.unknown[i], c.settings[KeyBackend]
	c.unknown = slices.DeleteFunc(c.unknown, isOld)
	if backend.winner().source != from.source {
		delete(c.settings, keyOldBackend)
		c.addKnown(old.origin, backend.key, old.value)
	} else if name, _ := backend.key.convert(old.value); name != backend.value() && name != "local" {
		c.warn("repeated key", "%s: %s is not used, because line %d sets %s; remove one of them",
			old.origin, keyOldBackend, backend.winner().line, KeyBackend)
	}
}

func (c *Config) addTree(from origin, path []string, n *yamlfile.Node) {
	name := strings.Join(path, ".")
	from.line = n.Line
	switch parts, key := c.catalog.split(name); {
	case key != nil && key.Name == name:
		c.addKnown(from, key, key.unquote(n))
	case key != nil && key.Type.isMap(): // an entry, spelt with dots
		c.addKnown(from, key, mapOf(parts[len(parts)-1], *n))
	case n.Kind == yamlfile.Map:
		for _, child := range n.Children {
			c.addTree(from, append(slices.Clip(path), child.Key), child)
		}
	case n.Kind != yamlfile.Null:
		c.add(path, nil, offer{origin: from, value: n.Value()})
		c.unknown = append(c.unknown, unknownLeaf{from, name, n})
	}
}

func mapOf(name string, entry yamlfile.Node) *yamlfile.Node {
	entry.Key = name
	return &yamlfile.Node{Kind: yamlfile.Map, Children: []*yamlfile.Node{&entry}}
}

func (c *Config) addKnown(from origin, key *knownKey, n *yamlfile.Node) {
	if key.isUnset(n) {
		if key.Name == KeyCwd && n.Text == "~" {
			c.warn("wrong value", `%s: a bare ~ is YAML's null; write "~" for the home directory`, from)
		} else if from.managed() {
			c.note(Warn, managedLabel, "%s: %s is empty, so it pins nothing; give it a value or remove it",
				from, key.Name)
		}
		return
	}
	value, wrong := key.convert(n)
	if wrong != nil {
		value = n.Value()
	}
	if item, ok := errors.AsType[itemError](wrong); ok && from.line > 0 && from.variable == "" {
		from.line = max(from.line, item.line) // a list that is written as text counts its lines from 1
	}
	c.addTyped(key, offer{origin: from, value: value, wrong: wrong})
}

// addTyped makes each entry of a map a leaf. The map's own setting is empty,
// unless some layer's map is wrong.
func (c *Config) addTyped(key *knownKey, o offer) {
	path := strings.Split(key.Name, ".")
	entries, isMap := o.value.(map[string]string)
	for name, value := range entries {
		c.add(append(slices.Clip(path), name), key, offer{origin: o.origin, value: value})
	}
	if !isMap {
		c.add(path, key, o)
	} else if o.layer == layerDefault {
		c.add(path, key, offer{origin: o.origin, value: map[string]string{}})
	}
}

func (c *Config) add(path []string, key *knownKey, o offer) {
	name := strings.Join(path, ".")
	s := c.settings[name]
	if s == nil {
		s = &setting{name: name, path: path, key: key}
		c.settings[name] = s
	}
	if n := len(s.offers); n > 0 && s.winner().source == o.source && o.line > 0 {
		c.warn("repeated key", "%s: %s is also set on line %d, which is not used", o.origin, name, s.winner().line)
	}
	s.offers = append(s.offers, o)
}

// dropReshaped settles names that one layer makes a value and another a
// section, as Hermes's "model" can be. The stronger layer's shape stands.
func (c *Config) dropReshaped() {
	var dropped []string
	for _, name := range c.names {
		outer := c.settings[name]
		for _, inner := range c.under(name)[1:] {
			switch {
			case inner.key != nil && inner.key == outer.key: // a map and its entry
			case outer.key == nil && (inner.key != nil || inner.winner().layer >= outer.winner().layer):
				dropped = append(dropped, name)
			case inner.key == nil:
				dropped = append(dropped, inner.name)
			}
		}
	}
	for _, name := range dropped {
		delete(c.settings, name)
	}
	c.names = slices.DeleteFunc(c.names, func(name string) bool { return c.settings[name] == nil })
}

// warnOfLosses warns when a choice made for this very run is not used.
func (c *Config) warnOfLosses(s *setting) {
	for _, o := range s.overruled() {
		if (o.source == fromOverlay || o.source == fromCall) && o.source != s.winner().source {
			if warning := s.describeLoss(o); !slices.Contains(c.warnings, warning) {
				c.warnings = append(c.warnings, warning)
			}
		}
	}
}
