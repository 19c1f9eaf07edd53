package config

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// typed returns the zero value for an unknown key, a key of another type, and
// a wrong value, which Usable reports.
func typed[T any](c *Config, key string) (value T) {
	if s := c.settings[key]; s != nil {
		value, _ = s.value().(T)
	}
	return value
}

// String returns the unmasked value of a String or URL key. Like the other
// typed readers, it gives the zero value when [Config.Usable] rejects the key.
func (c *Config) String(key string) string { return typed[string](c, key) }

// Int returns the value of an Int key. Read timeouts with [Config.Duration].
func (c *Config) Int(key string) int { return typed[int](c, key) }

// Bool returns the value of a Bool key.
func (c *Config) Bool(key string) bool { return typed[bool](c, key) }

// Strings returns the unmasked items of a List key.
func (c *Config) Strings(key string) []string { return slices.Clone(typed[[]string](c, key)) }

// Lists returns the value of a ListMap key, which the caller must not change.
func (c *Config) Lists(key string) map[string][]string { return typed[map[string][]string](c, key) }

// Duration returns the value of an Int or Float key that counts seconds.
func (c *Config) Duration(key string) time.Duration {
	seconds := typed[float64](c, key) + float64(c.Int(key))
	const longest = math.MaxInt64 / 2
	return time.Duration(math.Round(max(-longest, min(seconds*float64(time.Second), longest))))
}

// Settings returns the unmasked values of the keys that a backend declared,
// by their names without "terminal.". A key with a wrong value is left out.
func (c *Config) Settings(backend string) map[string]any {
	settings := map[string]any{}
	for _, key := range c.catalog.applied {
		if !slices.Contains(key.owners, backend) {
			continue
		}
		name := strings.TrimPrefix(key.Name, "terminal.")
		switch value := c.settings[key.Name].value().(type) {
		case nil:
		case []string:
			settings[name] = slices.Clone(value)
		case map[string]string:
			entries := maps.Clone(value)
			for _, entry := range c.under(key.Name)[1:] {
				entries[entry.path[len(entry.path)-1]] = c.String(entry.name)
			}
			settings[name] = entries
		default:
			settings[name] = value
		}
	}
	return settings
}
