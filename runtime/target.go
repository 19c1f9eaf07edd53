package runtime

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/config"
	"github.com/hermbox/hermbox/runtime/internal/manifest"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// A target is where one call's commands go, and under which policy.
type target struct {
	*policy // with the call's own choices
	backend backend.Entry
	name    string
	flags   abi.Flags
	// confined backends run on this machine, with the access that the host gives them.
	confined  bool
	workspace workspace.Workspace
	record    store.Sandbox // as it is before the sandbox is created
	sandbox   backend.Sandbox
	notices   []string
}

// choose picks the backend. It looks at no file but the configuration.
func (p *policy) choose(call config.Call) (*target, error) {
	chosen, err := p.config.With(call)
	if err != nil {
		return nil, notConfigured(err)
	}
	t := &target{policy: &policy{config: chosen, backends: p.backends, secrets: p.secrets}}
	for _, warning := range chosen.Warnings() {
		if !slices.Contains(p.config.Warnings(), warning) {
			t.notices = append(t.notices, warning)
		}
	}
	t.name = strings.ToLower(chosen.String("terminal.backend"))
	if err := chosen.Usable(t.name); err != nil {
		return t, notConfigured(err)
	}
	if t.backend, err = p.backends.Lookup(t.name); err != nil {
		return t, err
	}
	t.flags = effectiveFlags(t.backend)
	t.confined = t.backend.Manifest().Capabilities.Confined != nil
	return t, nil
}

// locate works out which sandbox a session's commands run in.
func (r *Runtime) locate(t *target, session string) (err error) {
	if t.confined {
		if t.workspace, err = workspace.Find(r.source.Dir); err != nil {
			return fmt.Errorf("finding the workspace: %w", err)
		}
	}
	persistent := t.config.Bool("terminal.container_persistent")
	identity := []any{os.Getuid(), r.profile, t.name, t.workspace.Root, persistent}
	if !persistent && t.flags.SessionIsolatedWhenNonpersistent {
		identity = append(identity, session)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", identity))
	t.record = store.Sandbox{
		ID: fmt.Sprintf("hermbox-%x", sum[:8]), Backend: t.name, Workspace: t.workspace.Root, Persistent: persistent,
	}
	if t.sandbox, err = r.sandboxOf(t.policy, t.backend.Manifest(), t.record); err != nil || !t.confined {
		return err
	}
	return r.confine(t)
}

// sandboxOf returns what a backend is told about a sandbox.
func (r *Runtime) sandboxOf(p *policy, m abi.Manifest, record store.Sandbox) (backend.Sandbox, error) {
	settings, values := map[string]any{}, p.config.Settings(m.Name)
	for name := range m.Settings {
		settings[name] = values[m.Name+"_"+name]
		// A secret gets into a setting through ${VAR}, and would go on into the plugin.
		encoded, _ := json.Marshal(settings[name]) // settings are plain data
		if p.secrets.Contains(string(encoded)) || p.secrets.Contains(fmt.Sprint(settings[name])) {
			return backend.Sandbox{}, abi.Errorf(abi.NotConfigured, "%s holds a secret, which a backend may not see", manifest.Key(m, name)).
				WithHint("take it out; hermbox adds a backend's credentials to its requests itself")
		}
	}
	return backend.Sandbox{
		Sandbox:   abi.Sandbox{ID: record.ID, Persistent: record.Persistent, Settings: settings, State: record.State},
		Dir:       r.store.Dir(record.ID),
		Workspace: record.Workspace,
		Host:      host{policy: p, manifest: m, logger: r.logger},
	}, nil
}

func (t *target) shellSandbox() shell.Sandbox {
	entry, sandbox := t.backend, t.sandbox
	return shell.Sandbox{
		Key:           sandbox.ID + " " + t.record.Life,
		Transport:     entry.Manifest().Transport,
		OnThisMachine: t.onThisMachine(),
		Execute: func(ctx context.Context, command backend.Command) (int, error) {
			return entry.Execute(ctx, sandbox, command)
		},
	}
}

// onThisMachine does not rest on a plugin's word: only the host can start a process here.
func (t *target) onThisMachine() bool {
	return t.confined || t.backend.Origin == backend.Native && !t.flags.IsRemote
}

// privateDirs returns a confined sandbox's own home and temporary directory.
func privateDirs(sandbox backend.Sandbox) (home, temp string) {
	return filepath.Join(sandbox.Dir, "home"), filepath.Join(sandbox.Dir, "tmp")
}

// confine gives the sandbox its access, from the operator's settings alone.
func (r *Runtime) confine(t *target) error {
	key := func(setting string) string { return manifest.Key(t.backend.Manifest(), setting) }
	list := func(setting string) workspace.Setting {
		return workspace.Setting{Key: key(setting), Paths: t.config.Strings(key(setting))}
	}
	home, temp := privateDirs(t.sandbox)
	access, notices, err := workspace.Plan{
		Workspace: t.workspace,
		Private:   []string{home, temp},
		Read:      list(manifest.ConfinedRead),
		Write:     list(manifest.ConfinedWrite),
		Network:   t.config.Bool(key(manifest.ConfinedNetwork)),
		Home:      t.config.UserHome(),
		Guarded:   r.guardedDirs(t.policy),
	}.Access()
	if err != nil && abi.AsError(err).Kind == abi.Denied {
		return refusal{err}
	}
	t.sandbox.Access, t.notices = access, append(t.notices, notices...)
	return err
}

// guardedDirs returns the directories that hold secrets and policy.
func (r *Runtime) guardedDirs(p *policy) []string {
	dirs := []string{r.profile, "/etc/hermes"}
	if profiles := filepath.Dir(r.profile); filepath.Base(profiles) == "profiles" {
		dirs = append(dirs, filepath.Dir(profiles))
	}
	if managed := p.config.Managed().Dir; managed != "" {
		dirs = append(dirs, managed)
	}
	return dirs
}
