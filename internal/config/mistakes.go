package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
)

// A mistake is a line that sets nothing, but was very likely meant to set a key.
type mistake struct {
	origin
	key   *knownKey // nil if only the section could be told
	value *yamlfile.Node
	cause string // with what to do about it
}

func (m mistake) String() string { return fmt.Sprintf("%s: %s", m.origin, m.cause) }

// reportMistake is called once all layers are merged.
func (c *Config) reportMistake(m mistake) {
	if m.managed() && (m.key == nil || m.key.applied) {
		c.managed.nearMisses = append(c.managed.nearMisses, m)
		return
	}
	if refused := c.refuseFor(m); !refused {
		c.warn("misspelt key", "%s", m)
	}
}

// refuseFor makes a mistake a wrong value, if going on would leave commands with less
// protection than the user asked for. It reports whether that value is in force.
func (c *Config) refuseFor(m mistake) bool {
	if m.key == nil || !m.key.applied || !isProtection(m.key.Name) {
		return false
	}
	s := c.settings[m.key.Name]
	node := m.key.unquote(m.value)
	meant, err := m.key.convert(node)
	if m.key.isUnset(node) || err == nil && isMet(s, meant) {
		return false
	}
	at := slices.IndexFunc(s.offers, func(o offer) bool { return o.layer > m.layer })
	if at < 0 {
		at = len(s.offers)
	}
	wrong := fmt.Errorf("seems to be meant here, but %s", m.cause)
	s.offers = slices.Insert(s.offers, at, offer{origin: m.origin, value: node.Value(), wrong: wrong})
	return at >= s.firstInForce()
}

// isMet reports whether the value in force protects as well as the one that was meant.
func isMet(s *setting, meant any) bool {
	if rules, ok := meant.([]string); ok && isDenyList(s.name) {
		inForce, _ := s.value().([]string)
		return !slices.ContainsFunc(rules, func(rule string) bool { return !slices.Contains(inForce, rule) })
	}
	// The default of each such key is its least strict value, unless it is a list of what is allowed.
	if s.key.Type == List {
		return s.winner().layer != layerDefault && reflect.DeepEqual(meant, s.value())
	}
	return meant == s.value() || meant == s.key.Default
}
