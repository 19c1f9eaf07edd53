package runtime

import (
	"context"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/journal"
	"github.com/hermbox/hermbox/runtime/internal/wasmbackend"
)

// Plugins returns the manager of the profile's plugins. It holds the policy of the moment,
// so ask for a new one for each piece of work.
func (r *Runtime) Plugins() (*plugins.Manager, error) {
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	credentials := map[string][]string{}
	for _, entry := range p.backends.All() {
		credentials[entry.Manifest().Name] = credentialsOf(entry)
	}
	return plugins.NewManager(plugins.Host{
		Config:      p.config,
		Credentials: credentials,
		Fits:        func(m abi.Manifest) error { return r.fits(p, m) },
		Compile:     r.compile,
		Record: func(action string, plugin *plugins.Installed, reason string) {
			r.record(p, journal.Entry{
				Kind: journal.Grant, Decision: action, Reason: reason,
				Plugin: plugin.Manifest.Name, SHA256: plugin.SHA256, Path: plugin.Source,
			})
		},
	}), nil
}

// fits says why a plugin could not join the policy's backends, in place of one of its name.
func (r *Runtime) fits(p *policy, m abi.Manifest) error {
	owners := map[string]string{}
	for name, other := range p.installed {
		if name != m.Name && other.record.Fault == nil {
			_ = claimKeys(owners, other.record.Manifest) // sound plugins do not collide
		}
	}
	if err := claimKeys(owners, m); err != nil {
		return err
	}
	return r.fitsBuiltin(p, m)
}

func (r *Runtime) fitsBuiltin(p *policy, m abi.Manifest) error {
	registry, err := r.register(nil)
	if err != nil {
		return err
	}
	builtin := schemaOf(registry)
	if err := registry.Register(wasmbackend.New(m, nil, wasmbackend.Host{}), backend.Installed); err != nil {
		return err
	}
	owners := map[string]string{}
	for _, key := range builtin.Keys {
		owners[key.Name] = strings.TrimSpace("hermbox " + key.Backend)
	}
	if err := claimKeys(owners, m); err != nil {
		return abi.AsError(err).WithHint("give the plugin or its setting another name")
	}
	schema := schemaOf(registry)
	if _, err := p.config.Reload(schema); err != nil {
		return fmt.Errorf("the settings of %s cannot be used: %w", m.Name, notConfigured(err))
	}
	return nil
}

// compile fills the cache, so that the first command does not wait.
func (r *Runtime) compile(ctx context.Context, f *plugins.File) error {
	host := r.pluginHost()
	source := wasm.Source{Digest: f.SHA256(), Read: func() ([]byte, error) { return f.Module(), nil }}
	module, err := wasm.Load(ctx, source, f.Manifest().Capabilities, host.CacheDir, host.Limits)
	if err == nil {
		module.Close()
	}
	return err
}
