package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// A ManagedStore says where the administrator's plugins are kept.
type ManagedStore struct {
	// Dir is the managed directory, which need not exist.
	Dir string
	// LastGood is the file for the user's last good copy of the plugins' records.
	LastGood string
}

// ManagedStoreOf locates the administrator's plugins, whose keys a [Schema] needs.
func ManagedStoreOf(source Source) ManagedStore {
	dir := locateManaged(source).expectedDir(source)
	name := fmt.Sprintf("%x.plugins.json", sha256.Sum256([]byte(dir)))
	return ManagedStore{Dir: dir, LastGood: filepath.Join(source.sharedRoot(), "hermbox", "managed", name)}
}

// ManagedStore is [ManagedStoreOf] for the launch that c was loaded for.
func (c *Config) ManagedStore() ManagedStore { return ManagedStoreOf(c.source) }

// CheckManagedDir refuses a launch that names a managed directory which is not the one in force,
// so that a change meant for a staging copy does not go to the machine's policy.
func (c *Config) CheckManagedDir() error {
	if asked := c.source.pathIn("HERMES_MANAGED_DIR"); asked != "" && asked != c.ManagedStore().Dir {
		return fmt.Errorf("HERMES_MANAGED_DIR names %s, but the policy in %s is enforced", asked, c.managed.dir)
	}
	return nil
}

// ManagedPlugins are what the administrator's plugins add to the managed policy.
type ManagedPlugins struct {
	Names []string
	// Records is the file that holds their grants.
	Records string
	// Paths are the files and folders that they are read from.
	Paths []string
	// Keys are the settings that their grants cover. Each is pinned to its default, unless
	// a managed file gives it a value.
	Keys []string
	// Fault says why Records cannot be read.
	Fault error
}

// WithManagedPlugins returns c with the plugins' part of the policy. [Config.Reload] does not keep it.
func (c *Config) WithManagedPlugins(plugins ManagedPlugins) *Config {
	if len(plugins.Names) == 0 && plugins.Fault == nil {
		return c
	}
	next := *c
	next.settings = maps.Clone(c.settings)
	next.warnings, next.notices, next.noted = slices.Clip(c.warnings), slices.Clip(c.notices), slices.Clip(c.noted)
	next.managed.plugins = plugins
	for _, name := range plugins.Keys {
		next.pinToDefault(name, origin{layer: layerManagedEnv, source: plugins.Records})
	}
	if plugins.Fault != nil {
		outcome := "no managed plugin runs"
		if c.managed.enforce {
			outcome, next.managed.fault = "commands are refused", cmp.Or(c.managed.fault, plugins.Fault)
		}
		next.notify("the managed plugins cannot be read: %v; %s until your administrator corrects it",
			plugins.Fault, outcome)
	}
	return &next
}

// pinToDefault replaces a setting, which other Configs share. A map cannot be pinned whole.
func (c *Config) pinToDefault(name string, from origin) {
	old := c.settings[name]
	if old == nil || !old.applied() || old.pinned() || old.key.Type == Map {
		return
	}
	s := *old
	s.offers = append(slices.Clip(s.offers), offer{origin: from, value: s.key.Default, isDefault: true})
	c.settings[name] = &s
	for _, o := range s.overruled() {
		c.warnings = append(c.warnings, fmt.Sprintf(
			"%s from %s is not used, because only your administrator can set it for a managed plugin; remove it there",
			name, o.origin))
	}
}
