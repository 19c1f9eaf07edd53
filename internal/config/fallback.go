package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/credential"
)

// addFallback gives a key the value of its [Key.Fallback] variable, once the layers are
// merged. The user's variable is weaker than any other choice, and the administrator's
// is a pin.
func (c *Config) addFallback(key *knownKey) {
	s := c.settings[key.Name]
	variable, isSet := c.fallbackOffer(key)
	if isSet {
		at := 1
		for variable.managed() && at < len(s.offers) && !s.offers[at].managed() {
			at++
		}
		s.offers = slices.Insert(s.offers, at, variable)
	}

	// An empty value hides the weaker layers, and asks for the variable or else the default.
	last := len(s.offers) - 1
	empty := s.offers[last]
	switch {
	case empty.layer == layerDefault || empty.wrong != nil || empty.value != "":
	case isSet && (variable.managed() || !empty.managed()):
		s.offers = slices.DeleteFunc(s.offers, func(o offer) bool { return o.origin == variable.origin })
		s.offers[len(s.offers)-1] = variable
	case empty.managed():
		s.offers[last].value, s.offers[last].isDefault = key.Default, true
	default:
		s.offers[last] = s.offers[0]
		s.offers = s.offers[1:]
	}
}

// fallbackOffer returns the assignment of the variable that is in force, unless it is blank.
func (c *Config) fallbackOffer(key *knownKey) (o offer, isSet bool) {
	var entry dotenv.Entry
	for _, layer := range c.variableLayers() {
		for _, e := range layer.entries {
			if e.Name == key.Fallback {
				entry, o.origin = e, layer.origin
			}
		}
	}
	o.line, o.variable, o.value = entry.Line, key.Fallback, ""
	text := strings.TrimSpace(entry.Value)
	switch {
	case entry.Fault != "":
		o.wrong = fmt.Errorf("cannot be read: %s", entry.Fault)
	case text == "":
		return o, false
	case key.ThirdParty && (o.source == fromEnvironment || credential.IsName(key.Fallback)):
		// A third party picks its own name, and so the variables within its reach. It gets
		// only one that was written down for hermbox, and that Hermes has no other use for.
		o.layer = min(o.layer, layerLaunch) // what is refused pins nothing
		o.wrong = fmt.Errorf("cannot come from %s, which is not known to be meant for the plugin %s; set %s instead",
			key.Fallback, key.Backend, key.Name)
	default:
		if o.value, o.wrong = key.convert(key.parseVariable(text)); o.wrong != nil {
			o.value = text
		}
	}
	return o, true
}

// Chosen reports whether somebody gave a key its value, as against leaving it to the default.
func (c *Config) Chosen(key string) bool {
	s := c.settings[key]
	return s != nil && s.winner().layer != layerDefault && !s.winner().isDefault
}

// IsSetBelowFile reports whether a key has a value that one in the profile's config.yaml would replace.
func (c *Config) IsSetBelowFile(key string) bool {
	return c.Chosen(key) && c.settings[key].winner().layer < layerProfileConfig
}
