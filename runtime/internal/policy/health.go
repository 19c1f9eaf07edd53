package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A Health says whether a backend could run a command, as far as that shows without running
// anything or using the network.
type Health struct {
	// State is "ready" or "not ready"; "not allowed" if the administrator pins another backend; or
	// "not checked" for a native backend, which only running it can tell.
	State string `json:"state"`
	// Problem is why it is not ready.
	Problem *abi.Error `json:"problem,omitempty"`
}

// Health examines a backend. One that is not enabled always has a problem.
func (p *Policy) Health(name string) Health {
	entry, err := p.Backends.Lookup(name)
	excluded := p.Config.Pinned(config.KeyBackend) && name != p.Settings.Backend
	if err == nil && excluded && p.IsEnabled(entry) {
		return Health{State: "not allowed"}
	}
	if err := p.CheckReady(name); err != nil {
		return p.NotReady(err)
	}
	if entry.Origin == backend.Native {
		return Health{State: "not checked"}
	}
	return Health{State: "ready"}
}

// NotReady returns the health of a backend that has a problem.
func (p *Policy) NotReady(problem error) Health {
	return Health{State: "not ready", Problem: abi.AsError(p.Report(problem))}
}

// CheckReady says why no command could run on a backend. It reads a plugin's file last, so
// that one which is not set up costs nothing.
func (p *Policy) CheckReady(name string) error {
	entry, err := p.Backends.Lookup(name)
	if err == nil && entry.Origin != backend.Native && p.IsEnabled(entry) && p.Config.Usable(name) == nil {
		if err := p.checkSetUp(entry); err != nil {
			return err
		}
	}
	_, err = p.ChooseNamed(name)
	return err
}

func (p *Policy) checkSetUp(entry backend.Entry) error {
	m := entry.Manifest()
	if entry.Origin == backend.Installed {
		if err := p.installed[m.Name].record.CheckAddress(p.Config); err != nil {
			return err
		}
	}
	sandbox, err := p.ForBackend(entry)
	if err != nil {
		return err
	}
	err = hostfuncs.Scope{Manifest: m, Sandbox: sandbox}.CheckReady()
	if err == nil {
		return nil
	}
	managed := p.Config.Managed()
	subject, _, _ := strings.Cut(err.Error(), " ") // each of its errors starts with a key or a variable
	if slices.Contains(managed.Variables, subject) || slices.Contains(managed.Keys, subject) {
		return abi.AsError(err).WithHint("ask your administrator, who sets it in %s", managed.Dir)
	}
	return err
}

// A PluginHealth is the health of an installed plugin.
type PluginHealth struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Managed bool   `json:"managed"`
	Health  Health `json:"health"`
}

// PluginsHealth examines the installed plugins, also those too broken to be backends.
func (p *Policy) PluginsHealth() []PluginHealth {
	all := []PluginHealth{}
	for _, name := range slices.Sorted(maps.Keys(p.installed)) {
		i := p.installed[name]
		health := p.NotReady(i.fault)
		if i.fault == nil {
			health = p.Health(name)
		}
		all = append(all, PluginHealth{name, i.record.Manifest.Version, i.record.Managed, health})
	}
	return all
}

// IsManaged reports whether a backend is a plugin of the administrator's.
func (p *Policy) IsManaged(entry backend.Entry) bool {
	return entry.Origin == backend.Installed && p.installed[entry.Manifest().Name].record.Managed
}

// explainMissing replaces the hint for a backend that does not exist, if the user cannot choose another.
func (p *Policy) explainMissing(name string, err error) error {
	if !p.Config.Pinned(config.KeyBackend) || !strings.EqualFold(name, p.Settings.Backend) {
		return err
	}
	pin, _ := p.Config.Get(config.KeyBackend)
	return abi.AsError(err).WithHint("your administrator pins it (%s); ask them to correct the name, "+
		"or to add the plugin with `hermbox plugins install --managed`", pin.Origin)
}
