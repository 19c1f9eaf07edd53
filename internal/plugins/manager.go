package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A Host is what a [Manager] needs of the runtime.
type Host struct {
	Config *config.Config
	// Credentials maps the name of each backend to the variables that it signs in with.
	Credentials map[string][]string
	// Faults says, by plugin name, why the runtime has set an installed plugin aside.
	Faults map[string]error
	// Fits says why a plugin could not be registered and configured beside the other backends.
	Fits func(abi.Manifest) error
	// Compile compiles a plugin into the cache.
	Compile func(context.Context, *File) error
	// Record logs a change: install, update, enable, disable or remove.
	Record func(action string, plugin *Installed, reason string)
}

// A Manager installs, enables and audits one profile's plugins, under the configuration
// that was in force when it was made. Runtimes see its changes before their next command.
type Manager struct {
	host  Host
	pins  Pins
	store store
}

// NewManager is for the runtime, whose Plugins method others should call.
func NewManager(host Host) *Manager {
	return &Manager{host: host, pins: PinsOf(host.Config), store: store(host.Config.Profile())}
}

// Find returns an installed plugin by name, in any letter case.
func (m *Manager) Find(name string) (*Installed, error) {
	if installed := Scan(string(m.store)).find(strings.ToLower(name)); installed != nil {
		return installed, nil
	}
	missing := abi.Errorf(abi.NotConfigured, "no plugin named %.40q is installed", name)
	if _, builtin := m.host.Credentials[name]; builtin {
		return nil, missing.WithHint("%s is built into hermbox", name)
	}
	return nil, missing.WithHint("`hermbox plugins list` shows those that are")
}

// fault says why a plugin can be neither configured nor run, or returns nil.
func (m *Manager) fault(i *Installed) error {
	if i.Fault != nil {
		return i.Fault
	}
	return m.host.Faults[i.Manifest.Name]
}

// open reads a plugin that has no fault.
func (m *Manager) open(i *Installed) (*File, error) {
	if err := m.fault(i); err != nil {
		return nil, err
	}
	return i.Open()
}

// A Status is one row of [Manager.List].
type Status struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// State is enabled, disabled, refused (by a pin) or broken.
	State   string     `json:"state"`
	Enabled bool       `json:"enabled"`
	SHA256  string     `json:"sha256"`
	Signer  string     `json:"signer"`
	Source  string     `json:"source"`
	Path    string     `json:"path"`
	Problem *abi.Error `json:"problem,omitempty"`
}

// List returns the installed plugins by name. It reads each, so as to show a changed one.
func (m *Manager) List() []Status {
	all := []Status{}
	for _, i := range Scan(string(m.store)).Plugins {
		status := Status{
			Name: i.Manifest.Name, Version: i.Manifest.Version, State: "disabled",
			SHA256: i.SHA256, Signer: i.Signer, Source: i.Source, Path: i.Path,
		}
		f, err := m.open(i)
		if err == nil {
			err = m.host.Fits(i.Manifest)
		}
		if err != nil {
			status.State = "broken"
		} else if _, err = m.pins.admit(f); err != nil {
			status.State = "refused"
		} else if i.Grant != nil {
			status.State, status.Enabled = "enabled", true
		}
		status.Problem = abi.AsError(err)
		all = append(all, status)
	}
	return all
}

// Fits says why a plugin's name or settings rule it out here.
func (m *Manager) Fits(of abi.Manifest) error { return m.host.Fits(of) }

// admit makes every check that a plugin must pass to be installed, short of compiling it.
func (m *Manager) admit(f *File, keys ...string) (*Signer, error) {
	if err := m.host.Fits(f.manifest); err != nil {
		return nil, err
	}
	if err := wasm.CheckLinks(f.module, f.manifest.Capabilities); err != nil {
		return nil, errUnloadable(f, err)
	}
	return m.pins.admit(f, keys...)
}

func errUnloadable(f *File, cause error) error {
	flat := abi.AsError(cause)
	if flat.Kind == abi.Internal {
		flat.Kind = abi.Invalid
	}
	first, _, _ := strings.Cut(flat.Message, "\n")
	return abi.Errorf(flat.Kind, "the plugin %s cannot be loaded: %.300s", f.manifest.Name, first).
		WithHint("%s", cmp.Or(flat.Hint, "fetch it again, or tell its author"))
}

// retryOnConflict repeats an operation while another process changes the plugin under it.
func retryOnConflict(operation func() error) error {
	for {
		if err := operation(); !errors.Is(err, errConflict) {
			return err
		}
	}
}

// Disable ends a plugin's grant. Its credentials stay withheld from commands.
func (m *Manager) Disable(ctx context.Context, name string) error {
	return retryOnConflict(func() error {
		seen, err := m.Find(name)
		if err != nil || seen.Grant == nil {
			return err
		}
		return m.commit(ctx, "disable", seen, seen, "", func(ix index) error {
			record := ix.Plugins[seen.Manifest.Name]
			record.Grant, record.FormerCredentials = nil, seen.Grant.Credentials
			return m.store.saveIndex(ix)
		})
	})
}

// Remove deletes a plugin, however broken, with its grant.
func (m *Manager) Remove(ctx context.Context, name string) error {
	return retryOnConflict(func() error {
		seen, err := m.Find(name)
		if err != nil {
			return err
		}
		return m.commit(ctx, "remove", seen, seen, "", func(ix index) error { return m.store.remove(ix, seen) })
	})
}

// commit makes a change to the store, and logs it.
func (m *Manager) commit(
	ctx context.Context, action string, seen, record *Installed, reason string, change func(index) error,
) error {
	name := record.Manifest.Name
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := backend.CheckName(name); err != nil {
		return err
	}
	if err := m.store.change(ctx, name, seen, change); err != nil {
		return fmt.Errorf("cannot %s %s: %w", action, name, err)
	}
	m.host.Record(action, record, reason)
	return nil
}
