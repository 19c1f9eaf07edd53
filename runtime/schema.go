package runtime

import (
	"maps"
	"slices"

	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/config"
	"github.com/hermbox/hermbox/runtime/plugins"
)

// schemaOf returns the keys and the credentials that hermbox and the backends declare.
func schemaOf(backends *backend.Registry) (schema config.Schema) {
	schema.Keys = slices.Concat(sweepKeys(), plugins.Keys(), mediaKeys())
	for _, entry := range backends.All() {
		m := entry.Manifest()
		schema.Credentials = append(schema.Credentials, credentialsOf(entry)...)
		if m.Flags.IsContainer {
			schema.Keys = append(schema.Keys, resourceKeys(m.Name)...)
		}
		settings := manifest.Settings(m)
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			setting := settings[name]
			schema.Keys = append(schema.Keys, config.Key{
				Name: manifest.Key(m, name), Backend: m.Name,
				Type: config.Type(setting.Type), Default: setting.Default, Help: setting.Description,
			})
		}
	}
	return schema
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
	return []config.Key{
		{Name: keyStrict, Type: config.Bool, Help: "whether MEDIA admits only allowed roots and recent files, and never fetches"},
		{Name: keyMediaSource, Type: config.String, Default: "sandbox", Choices: []string{"auto", "sandbox"}, Help: "whether MEDIA may name any file on this machine"},
		{Name: keyAllowDirs, Type: config.List, Help: "further allowed roots for MEDIA"},
		{Name: keyTrustRecent, Type: config.Bool, Default: true, Help: "whether strict mode admits recent files"},
		{Name: keyRecentWindow, Type: config.Int, Default: 600, Help: "seconds for which a changed file counts as recent"},
		{Name: keyRemoteHome, Type: config.String, Help: "the home in a remote sandbox, for ~ in paths and for the denylist"},
	}
}
