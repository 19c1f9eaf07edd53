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

// A Manager installs, enables and audits one profile's plugins, or the managed ones, under the
// configuration that was in force when it was made. Runtimes see its changes before their next command.
type Manager struct {
	host  Host
	pins  Pins
	store store
}

// NewManager is for the runtime, whose Plugins method others should call.
func NewManager(host Host) *Manager {
	return &Manager{host: host, pins: PinsOf(host.Config), store: store{dir: host.Config.Profile()}}
}

// inventory returns the plugins that the manager sees. A user's sees the managed ones too.
func (m *Manager) inventory() *Inventory {
	if m.store.managed {
		return m.store.scan()
	}
	return m.store.scan().WithManaged(m.host.Config.ManagedStore())
}

// Find returns an installed plugin by name, in any letter case.
func (m *Manager) Find(name string) (*Installed, error) {
	if installed := m.inventory().find(strings.ToLower(name)); installed != nil {
		return installed, nil
	}
	if m.store.managed {
		return nil, abi.Errorf(abi.NotConfigured, "no plugin named %.40q is installed in %s", name, m.store.dir).
			WithHint("put one there with `hermbox plugins install --managed`")
	}
	missing := abi.Errorf(abi.NotConfigured, "no plugin named %.40q is installed", name)
	if _, builtin := m.host.Credentials[name]; builtin {
		return nil, missing.WithHint("%s is built into hermbox", name)
	}
	return nil, missing.WithHint("`hermbox plugins list` shows those that are")
}

// FindOwn is [Manager.Find] for a plugin that is to be changed. It refuses a user a managed one.
func (m *Manager) FindOwn(name string) (*Installed, error) {
	if err := m.checkNotManaged(strings.ToLower(name)); err != nil {
		return nil, err
	}
	return m.Find(name)
}

// fault says why a plugin cannot be run or enabled, or returns nil.
func (m *Manager) fault(i *Installed) error {
	return cmp.Or(i.suspended, i.Fault, m.host.Faults[i.Manifest.Name])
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
	// State is enabled, disabled, refused (by a pin), overridden (by a managed plugin) or broken.
	State   string     `json:"state"`
	Enabled bool       `json:"enabled"`
	Managed bool       `json:"managed"`
	SHA256  string     `json:"sha256"`
	Signer  string     `json:"signer"`
	Source  string     `json:"source"`
	Path    string     `json:"path"`
	Problem *abi.Error `json:"problem,omitempty"`
}

// List returns the installed plugins by name. It reads each, so as to show a changed one.
func (m *Manager) List() []Status {
	all := []Status{}
	for _, i := range m.inventory().Plugins {
		state, problem := m.stateOf(i)
		all = append(all, statusOf(i, state, problem))
		if own := i.Overrides; own != nil {
			name := own.Manifest.Name
			problem := abi.Errorf(abi.Denied, "your plugin %s is not used, because a managed one has its name", name).
				WithHint("`hermbox plugins remove %s` removes yours", name)
			all = append(all, statusOf(own, "overridden", problem))
		}
	}
	return all
}

func (m *Manager) stateOf(i *Installed) (state string, problem error) {
	f, err := m.open(i)
	if err == nil {
		err = m.host.Fits(i.Manifest)
	}
	if err != nil {
		return "broken", err
	}
	if _, err := m.pins.of(i).admit(f); err != nil {
		return "refused", err
	}
	if i.Grant == nil {
		return "disabled", nil
	}
	return "enabled", nil
}

func statusOf(i *Installed, state string, problem error) Status {
	return Status{
		Name: i.Manifest.Name, Version: i.Manifest.Version, State: state, Enabled: state == "enabled",
		Managed: i.Managed, SHA256: i.SHA256, Signer: i.Signer, Source: i.Source, Path: i.Path,
		Problem: abi.AsError(problem),
	}
}

// Fits says why a plugin's name or settings rule it out here.
func (m *Manager) Fits(of abi.Manifest) error { return m.host.Fits(of) }

// checkRoom is [Manager.Fits] for a plugin that is to run, which may not take a managed one's credential.
func (m *Manager) checkRoom(of abi.Manifest) error {
	if err := m.host.Fits(of); err != nil || m.store.managed {
		return err
	}
	return m.inventory().checkCredentials(of)
}

// admit makes every check that a plugin must pass to be installed, short of compiling it.
func (m *Manager) admit(f *File, keys ...string) (*Signer, error) {
	if err := m.checkRoom(f.manifest); err != nil {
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
		seen, err := m.FindOwn(name)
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

// Remove deletes a plugin, however broken, with its grant. A user can remove their own that a
// managed one overrides.
func (m *Manager) Remove(ctx context.Context, name string) error {
	return retryOnConflict(func() error {
		seen := m.store.scan().find(strings.ToLower(name))
		if seen == nil {
			_, err := m.FindOwn(name)
			return cmp.Or(err, errConflict)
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
	if m.store.managed {
		reason = strings.TrimSuffix("for every user, in "+m.store.dir+": "+reason, ": ")
	}
	m.host.Record(action, record, reason)
	return nil
}
