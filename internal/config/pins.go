package config

import (
	"slices"
	"strings"
)

// A Pin is a managed setting that another key can weaken while users are free to set it.
type Pin struct {
	Key string
	// When reports whether that is so under a configuration. Nil means always.
	When func(*Config) bool
}

// PinnedTo returns the pin of a key to one value.
func PinnedTo(key string, value any) Pin {
	return Pin{Key: key, When: func(c *Config) bool { return c.settings[key].value() == value }}
}

// sandboxPin returns the pin of any backend other than local.
func sandboxPin() Pin {
	return Pin{Key: KeyBackend, When: func(c *Config) bool { return c.String(KeyBackend) != "local" }}
}

// Pinned reports whether the administrator has set a key.
func (c *Config) Pinned(key string) bool { return c.settings[key] != nil && c.settings[key].pinned() }

func (d *diagnosis) checkPins() {
	for _, pinned := range d.catalog.applied {
		if !d.Pinned(pinned.Name) {
			continue
		}
		undoes := func(pin Pin) bool { return pin.Key == pinned.Name && (pin.When == nil || pin.When(d.Config)) }
		var free []string
		for _, key := range d.catalog.applied {
			// A map cannot be pinned whole, so it would be a warning with no remedy.
			if !d.Pinned(key.Name) && key.Type != Map && slices.ContainsFunc(key.Weakens, undoes) {
				free = append(free, key.Name)
			}
		}
		if len(free) > 0 {
			d.report(Warn, "weak pin", "%s is pinned, but users can weaken that through %s; pin each of them too",
				pinned.Name, strings.Join(free, ", "))
		}
	}
}
