package runtime

import (
	"context"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// BackendInfo describes a backend.
type BackendInfo struct {
	Name        string         `json:"name"`
	DisplayName string         `json:"display_name"`
	Description string         `json:"description"`
	Version     string         `json:"version,omitempty"`
	Origin      backend.Origin `json:"origin"`
	// Selected marks the backend that terminal.backend names.
	Selected bool `json:"selected"`
	// Enabled is false for a plugin that has no grant, or that a pin refuses by its name,
	// digest or capabilities.
	Enabled bool `json:"enabled"`
	// Managed marks a plugin that the administrator has installed for every user.
	Managed bool   `json:"managed"`
	Health  Health `json:"health"`
	// Flags are those in effect, which may be fewer than the manifest asks for.
	Flags abi.Flags `json:"flags"`
}

// Health is whether a backend could run a command, as far as that shows without running anything.
type Health = policy.Health

// Backends lists the backends by name. It runs none of them.
func (r *Runtime) Backends() ([]BackendInfo, error) {
	return fromPolicy(r, func(p *policy.Policy) ([]BackendInfo, error) {
		all := []BackendInfo{}
		for _, entry := range p.Backends.All() {
			m := entry.Manifest()
			all = append(all, BackendInfo{
				Name: m.Name, DisplayName: m.DisplayName, Version: m.Version, Origin: entry.Origin,
				Description: sandbox.DescriptionOf(p, entry),
				Selected:    m.Name == p.Settings.Backend,
				Enabled:     p.IsEnabled(entry),
				Managed:     p.IsManaged(entry),
				Health:      sandbox.OfflineHealth(p, entry),
				Flags:       r.sandboxes.Flags(p, entry),
			})
		}
		return all, nil
	})
}

// Needs are what an operator may have to provide for a backend.
type Needs = policy.Needs

// Needs returns what a backend needs, or why no command may run on it.
func (r *Runtime) Needs(name string) (Needs, error) {
	return fromPolicy(r, func(p *policy.Policy) (Needs, error) { return p.Needs(name) })
}

// Health says whether a backend could work, without creating a sandbox. A backend that
// the administrator's pin excludes is not asked.
func (r *Runtime) Health(ctx context.Context, name string) (checks []abi.Check, err error) {
	err = r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		entry, err := p.Backends.Lookup(name)
		if err == nil {
			checks = r.sandboxes.Health(ctx, p, entry)
		}
		return err
	})
	return checks, err
}
