package plugins

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/route"
	"github.com/hermbox/hermbox/internal/statefile"
)

// WithManaged returns the inventory with the administrator's plugins. Each takes the place of
// the user's plugin of its name, even while it is disabled or broken.
func (inv *Inventory) WithManaged(at config.ManagedStore) *Inventory {
	s := store{dir: at.Dir, managed: true}
	managed := s.scan()
	if managed.Problem == nil {
		saveLastGood(at.LastGood, managed)
	} else {
		managed = s.whileBroken(at.LastGood, managed)
	}

	all := &Inventory{
		Problem: inv.Problem, Managed: s.policy(managed),
		Plugins: slices.Clone(managed.Plugins), watched: slices.Concat(inv.watched, managed.watched),
	}
	for _, own := range inv.Plugins {
		if holder := managed.find(own.Manifest.Name); holder != nil {
			holder.Overrides = own
			continue
		}
		if own.Fault == nil {
			own.Fault = managed.checkCredentials(own.Manifest)
		}
		all.Plugins = append(all.Plugins, own)
	}
	sortByName(all.Plugins)
	return all
}

// checkCredentials refuses a user's plugin that would send a credential of one of these elsewhere.
func (inv *Inventory) checkCredentials(of abi.Manifest) error {
	for _, i := range inv.Plugins {
		if !i.Managed || i.Manifest.Name == of.Name {
			continue
		}
		for _, variable := range manifest.Credentials(of) {
			if slices.Contains(manifest.Credentials(i.Manifest), variable) {
				return abi.Errorf(abi.Denied, "the plugin %s claims %s, a credential of the managed plugin %s",
					of.Name, variable, i.Manifest.Name).WithHint("use a plugin that has a credential of its own")
			}
		}
	}
	return nil
}

// saveLastGood writes only what differs from the stored copy, and removes a copy of nothing.
func saveLastGood(path string, managed *Inventory) {
	stored, err := statefile.Load[[]*Installed](path, indexFormat)
	switch {
	case err != nil && !isAbsent(err) && !errors.Is(err, statefile.ErrDamaged): // it may be a later hermbox's
	case sameJSON(stored, managed.Plugins):
	case len(managed.Plugins) == 0:
		os.Remove(path)
	default:
		_ = statefile.Save(path, indexFormat, managed.Plugins) // a profile that is read-only goes by the folders
	}
}

// whileBroken returns the plugins of a store that cannot be read. None may run. The last good
// copy only keeps their names and keys taken and their variables withheld.
func (s store) whileBroken(lastGood string, found *Inventory) *Inventory {
	byName := map[string]*Installed{}
	remembered, _ := statefile.Load[[]*Installed](lastGood, indexFormat) // without it there are the folders
	for _, i := range slices.Concat(found.Plugins, remembered) {
		if i != nil {
			s.restore(i)
			i.suspended = i.errDamaged(found.Problem)
			if i.Fault != nil {
				i.Fault = i.suspended
			}
			byName[i.Manifest.Name] = i
		}
	}
	found.Plugins = slices.Collect(maps.Values(byName))
	sortByName(found.Plugins)
	return found
}

func (s store) policy(managed *Inventory) config.ManagedPlugins {
	policy := config.ManagedPlugins{Records: s.indexPath(), Fault: managed.Problem}
	if len(managed.Plugins) > 0 {
		policy.Paths = []string{filepath.Dir(s.indexPath()), s.indexPath(), s.folders()}
	}
	for _, i := range managed.Plugins {
		policy.Names = append(policy.Names, i.Manifest.Name)
		policy.Paths = append(append(policy.Paths, filepath.Dir(i.Path)), i.Files()...)
		for _, name := range i.adminSettings() {
			policy.Keys = append(policy.Keys, i.Manifest.Key(name))
		}
	}
	return policy
}

// grantedSettings returns the settings that decide what a plugin can reach: where its requests
// and credentials go, what its program is told, and what its confined commands may touch.
func grantedSettings(m abi.Manifest) []string {
	names := slices.Collect(maps.Keys(manifest.TemplateDefaults(m)))
	for _, origin := range manifest.Origins(m) {
		if origin.Setting != "" {
			names = append(names, origin.Setting)
		}
		if name, ok := route.Setting(origin.CA); ok {
			names = append(names, name)
		}
	}
	if m.Capabilities.Confined != nil {
		names = append(names, manifest.ConfinedRead, manifest.ConfinedWrite, manifest.ConfinedNetwork)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// adminSettings returns the settings that only the administrator can set.
func (i *Installed) adminSettings() []string {
	switch {
	case !i.Managed:
		return nil
	case i.Grant == nil:
		return grantedSettings(i.Manifest)
	}
	return without(grantedSettings(i.Manifest), i.Grant.UserSettings)
}

// userSettings returns the short names of the settings that a managed grant leaves to users.
func userSettings(of abi.Manifest, asked, held []string) ([]string, error) {
	var free []string
	for _, name := range grantedSettings(of) {
		key := of.Key(name)
		others := without(asked, []string{name, key, strings.TrimPrefix(key, "terminal.")})
		if len(others) < len(asked) || slices.Contains(held, name) {
			free = append(free, name)
		}
		asked = others
	}
	if len(asked) > 0 {
		return nil, abi.Errorf(abi.Invalid, "%.80q is not a setting that the grant of %s covers", asked[0], of.Name).
			WithHint("--user-setting takes one of %q; users can set the others already", grantedSettings(of))
	}
	return free, nil
}

// CheckAddress refuses a managed plugin that has no service to call, when no user can give it one.
func (i *Installed) CheckAddress(c *config.Config) error {
	origins, closed := manifest.Origins(i.Manifest), i.adminSettings()
	if len(origins) == 0 {
		return nil
	}
	for _, origin := range origins {
		if !slices.Contains(closed, origin.Setting) || c.String(i.Manifest.Key(origin.Setting)) != "" {
			return nil
		}
	}
	return abi.Errorf(abi.NotConfigured, "%s is not set", i.Manifest.Key(origins[0].Setting)).
		WithHint("ask your administrator to set it in %s", filepath.Join(c.ManagedStore().Dir, "config.yaml"))
}

// Managed returns the manager of the plugins that serve every user, if the caller may change them.
func (m *Manager) Managed() (*Manager, error) {
	if err := m.host.Config.CheckManagedDir(); err != nil {
		return nil, abi.Errorf(abi.Denied, "%w", err).WithHint("unset it, or prepare that directory on another machine")
	}
	s := store{dir: m.host.Config.ManagedStore().Dir, managed: true}
	if err := s.checkWritable(); err != nil {
		return nil, abi.Errorf(abi.Denied, "the managed directory %s cannot be changed: %w", s.dir, err).
			WithHint("--managed is for its owner: run the command with sudo, or ask your administrator")
	}
	host := m.host
	host.Faults = nil // they may be of the very damage that is being repaired
	return &Manager{host: host, pins: m.pins.forManaged(), store: s}, nil
}

// ManagedDir returns the directory that the manager changes, or "" if that is the profile.
func (m *Manager) ManagedDir() string {
	if !m.store.managed {
		return ""
	}
	return m.store.dir
}

// checkWritable tries the directory, or the nearest one above it that exists.
func (s store) checkWritable() error {
	for dir := s.dir; ; dir = filepath.Dir(dir) {
		file, err := os.CreateTemp(dir, ".hermbox-*")
		if err == nil {
			return errors.Join(file.Close(), os.Remove(file.Name()))
		}
		if !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return errors.Unwrap(err) // without the temporary name
		}
	}
}

// checkNotManaged refuses a user's change to a plugin of the administrator's.
func (m *Manager) checkNotManaged(name string) error {
	if i := m.inventory().find(name); i == nil || !i.Managed || m.store.managed {
		return nil
	}
	dir := m.host.Config.ManagedStore().Dir
	return abi.Errorf(abi.Denied, "the plugin %s is %w, in %s", name, config.ErrPinned, dir).
		WithHint("ask your administrator, who changes it by adding --managed")
}
