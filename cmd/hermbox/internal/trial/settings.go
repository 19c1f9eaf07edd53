package trial

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime"
)

// configure writes the trial's settings: the user's for this plugin, then the options'.
func (t *trial) configure(user *runtime.Runtime) error {
	users, err := user.Config()
	if err != nil {
		return err
	}
	m := t.file.Manifest()
	settings := map[string]string{}
	keys := []string{config.KeyContainerCPU, config.KeyContainerMemory, config.KeyContainerDisk}
	for name := range manifest.Settings(m) {
		keys = append(keys, manifest.Key(m, name))
	}
	unmasked := users.Settings(m.Name) // empty unless the plugin is installed
	for _, key := range keys {
		if value, ok := users.Get(key); ok && value.Origin != "default" && !value.Pinned {
			if plain, ok := unmasked[strings.TrimPrefix(key, "terminal.")]; ok {
				value.Value = plain
			}
			settings[key] = asText(value.Value)
		}
	}
	c, err := t.rt.Config()
	if err != nil {
		return err
	}
	// Even a canary that the operator asks to pass on must not reach a plugin that could read it.
	runsLocally := m.Capabilities.Confined != nil || m.Capabilities.Process != nil
	if value, _ := c.Get(config.KeyEnvPassthrough); !value.Pinned && !runsLocally {
		settings[config.KeyEnvPassthrough] = asText(slices.Sorted(maps.Keys(t.secrets)))
	}
	for _, setting := range t.Settings {
		key, value, err := t.parse(c, setting)
		if err != nil {
			return err
		}
		settings[key] = value
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if err := c.Set(key, settings[key]); err != nil {
			return abi.Errorf(abi.NotConfigured, "%w", err)
		}
	}
	return nil
}

func (t *trial) parse(c *config.Config, setting string) (key, value string, _ error) {
	m := t.file.Manifest()
	name, value, ok := strings.Cut(setting, "=")
	key = "terminal." + strings.TrimPrefix(name, "terminal.")
	if _, short := manifest.Settings(m)[name]; short {
		key = manifest.Key(m, name)
	}
	if known, found := c.Get(key); !ok || !found || known.NotApplied {
		return "", "", abi.Errorf(abi.Invalid, "%.40q is not a setting of %s followed by =VALUE", name, m.Name).
			WithHint("its settings are %q; a credential comes from the environment or the profile's .env",
				slices.Sorted(maps.Keys(manifest.Settings(m))))
	}
	return key, value, nil
}

func asText(value any) string {
	switch value.(type) {
	case string, int, float64, bool:
		return fmt.Sprint(value)
	}
	text, _ := json.Marshal(value) // a setting is plain data
	return string(text)
}
