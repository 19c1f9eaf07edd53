package runtime

import (
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/config"
	"github.com/hermbox/hermbox/runtime/plugins"
)

const keyBackend = "terminal.backend"

// schemaOf returns the keys and the credentials that hermbox and the backends declare.
func schemaOf(backends *backend.Registry) (schema config.Schema) {
	schema.Keys = slices.Concat(sweepKeys(), pluginKeys(backends), mediaKeys())
	for _, entry := range backends.All() {
		m := entry.Manifest()
		schema.Credentials = append(schema.Credentials, credentialsOf(entry)...)
		if m.Flags.IsContainer {
			schema.Keys = append(schema.Keys, resourceKeys(m.Name)...)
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
	settings := manifest.Settings(m)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		setting := settings[name]
		key := config.Key{
			Name: manifest.Key(m, name), Backend: m.Name,
			Type: config.Type(setting.Type), Default: setting.Default, Help: setting.Description,
			Fallback: setting.Env, ThirdParty: entry.Origin == backend.Installed,
		}
		if setting.Env != "" {
			key.Help += "; if unset, $" + setting.Env
		}
		if !slices.Contains(harmless, name) {
			key.Weakens = []config.Pin{config.PinnedTo(keyBackend, m.Name)}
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
		entry, err := backends.Lookup(c.String(keyBackend))
		return err == nil && entry.Origin == backend.Installed && !c.Pinned(keyTrusted)
	}
	weakens := map[string][]config.Pin{
		keyAllow:   {{Key: keyBackend, When: isUnsignedPlugin}},
		keyTrusted: {{Key: keyAllow, When: allowsByName}},
	}
	keys := plugins.Keys()
	for i := range keys {
		keys[i].Weakens = weakens[keys[i].Name]
	}
	return keys
}

func sweepKeys() []config.Key {
	return []config.Key{{Name: "terminal.lifetime_seconds", Type: config.Int, Default: 300, Help: "how long a sandbox may lie idle before it is stopped; 0 is for ever"}}
}

// resourceKeys are the keys that every container backend shares.
func resourceKeys(owner string) []config.Key {
	return []config.Key{
		{Name: "terminal.container_cpu", Type: config.Float, Default: 1.0, Backend: owner, Help: "a container's processors; 0 is no limit"},
		{Name: "terminal.container_memory", Type: config.Int, Default: 5120, Backend: owner, Help: "a container's memory in MB; 0 is no limit"},
		{Name: "terminal.container_disk", Type: config.Int, Default: 51200, Backend: owner, Help: "a container's disk in MB; 0 is no limit"},
	}
}

const (
	keyStrict       = "gateway.strict"
	keyMediaSource  = "gateway.media_source"
	keyAllowDirs    = "gateway.media_delivery_allow_dirs"
	keyTrustRecent  = "gateway.trust_recent_files"
	keyRecentWindow = "gateway.trust_recent_files_seconds"
	keyRemoteHome   = "terminal.remote_home"
)

func mediaKeys() []config.Key {
	strict, noRecent := config.PinnedTo(keyStrict, true), config.PinnedTo(keyTrustRecent, false)
	admitsRecent := func(c *config.Config) bool {
		return c.Bool(keyStrict) && (c.Bool(keyTrustRecent) || !c.Pinned(keyTrustRecent))
	}
	return []config.Key{{
		Name: keyStrict, Type: config.Bool,
		Help:    "whether MEDIA admits only allowed roots and recent files, and never fetches",
		Weakens: []config.Pin{noRecent, {Key: keyRecentWindow}},
	}, {
		Name: keyMediaSource, Type: config.String, Default: "sandbox", Choices: []string{"auto", "sandbox"},
		Help:    "whether MEDIA may name any file on this machine",
		Weakens: []config.Pin{config.SandboxPin()},
	}, {
		Name: keyAllowDirs, Type: config.List, Help: "further allowed roots for MEDIA",
		Weakens: []config.Pin{config.SandboxPin(), config.PinnedTo(keyMediaSource, "sandbox"), strict, noRecent},
	}, {
		Name: keyTrustRecent, Type: config.Bool, Default: true, Help: "whether strict mode admits recent files",
	}, {
		Name: keyRecentWindow, Type: config.Int, Default: 600, Help: "seconds for which a changed file counts as recent",
		Weakens: []config.Pin{{Key: keyStrict, When: admitsRecent}},
	}, {
		Name: keyRemoteHome, Type: config.String, Help: "the home in a remote sandbox, for ~ in paths and for the denylist",
	}}
}
