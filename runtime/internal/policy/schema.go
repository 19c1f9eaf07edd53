package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
)

// schemaOf returns the keys and the credentials that hermbox and the backends declare.
func schemaOf(backends *backend.Registry) (schema config.Schema) {
	schema.Keys = pluginKeys(backends)
	for _, entry := range backends.All() {
		m := entry.Manifest()
		if m.Name == "jail" { // a name that no installed plugin may take
			schema.DefaultBackend = m.Name
		}
		schema.Credentials = append(schema.Credentials, CredentialsOf(entry)...)
		if m.Flags.IsContainer {
			schema.Keys = append(schema.Keys, config.ResourceKeys(m.Name)...)
		}
		schema.Keys = append(schema.Keys, settingKeys(entry)...)
	}
	return schema
}

// settingKeys returns the keys of a backend's own settings.
func settingKeys(entry backend.Entry) (keys []config.Key) {
	m := entry.Manifest()
	var harmless []string
	if tunable, ok := entry.Backend.(backend.Tunable); ok {
		harmless = tunable.HarmlessSettings()
	}
	if m.Capabilities.Confined != nil {
		harmless = []string{manifest.ConfinedHide, manifest.ConfinedMemory, manifest.ConfinedProcesses}
	}
	settings := manifest.Settings(m)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		setting := settings[name]
		key := config.Key{
			Name: m.Key(name), Backend: m.Name,
			Type: config.Type(setting.Type), Default: setting.Default, Help: setting.Description,
			Fallback: setting.Env, ThirdParty: entry.Origin == backend.Installed,
		}
		if setting.Env != "" {
			key.Help += "; if unset, $" + setting.Env
		}
		if !slices.Contains(harmless, name) {
			key.Weakens = []config.Pin{config.PinnedTo(config.KeyBackend, m.Name)}
		}
		keys = append(keys, key)
	}
	return keys
}

// pluginKeys adds what the plugins' keys weaken. Anybody can give a plugin any name, so
// a pin that names one holds only with a digest or a signature.
func pluginKeys(backends *backend.Registry) []config.Key {
	const keyAllow, keyTrusted = "plugins.allow", "plugins.trusted_keys"
	allowsByName := func(c *config.Config) bool {
		return slices.ContainsFunc(c.Strings(keyAllow), func(item string) bool {
			return backend.CheckName(strings.ToLower(strings.TrimSpace(item))) == nil // a digest is too long for a name
		})
	}
	isUnsignedPlugin := func(c *config.Config) bool {
		entry, err := backends.Lookup(c.String(config.KeyBackend))
		return err == nil && entry.Origin == backend.Installed && !c.Pinned(keyTrusted) &&
			!slices.Contains(c.Managed().Plugins, entry.Manifest().Name)
	}
	weakens := map[string][]config.Pin{
		keyAllow:   {{Key: config.KeyBackend, When: isUnsignedPlugin}},
		keyTrusted: {{Key: keyAllow, When: allowsByName}},
	}
	keys := plugins.Keys()
	for i := range keys {
		keys[i].Weakens = weakens[keys[i].Name]
	}
	return keys
}
