package policy

import (
	"context"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/wasmbackend"
)

// Plugins returns the manager of the profile's plugins. It holds the policy of the moment,
// so ask for a new one for each piece of work.
func (l *Loader) Plugins() (*plugins.Manager, error) {
	p, err := l.Current()
	if err != nil {
		return nil, err
	}
	credentials := map[string][]string{}
	for _, entry := range p.Backends.All() {
		credentials[entry.Manifest().Name] = CredentialsOf(entry)
	}
	faults := map[string]error{}
	for name, i := range p.installed {
		if i.fault != nil {
			faults[name] = i.fault
		}
	}
	return plugins.NewManager(plugins.Host{
		Config:      p.Config,
		Credentials: credentials,
		Faults:      faults,
		Fits:        func(m abi.Manifest) error { return l.checkFit(p, m) },
		Compile:     l.compile,
		Record: func(action string, plugin *plugins.Installed, reason string) {
			p.Log(logfile.Entry{
				Kind: logfile.Grant, Decision: action, Reason: reason,
				Plugin: plugin.Manifest.Name, SHA256: plugin.SHA256, Path: plugin.Source,
			})
		},
	}), nil
}

// checkFit says why a plugin could not join the policy's backends, in place of one of its name.
func (l *Loader) checkFit(p *Policy, m abi.Manifest) error {
	owners := map[string]string{}
	for name, other := range p.installed {
		if name != m.Name && other.fault == nil {
			_ = claimKeys(owners, other.record.Manifest) // sound plugins do not collide
		}
	}
	if err := claimKeys(owners, m); err != nil {
		return err
	}
	return l.checkAgainstBuiltin(p.Config, m)
}

func (l *Loader) checkAgainstBuiltin(current *config.Config, m abi.Manifest) error {
	registry, err := l.register(nil)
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
	if _, err := current.Reload(schemaOf(registry)); err != nil {
		return fmt.Errorf("the settings of %s cannot be used: %w", m.Name, configError(err))
	}
	return nil
}

// compile fills the cache, so that the first command does not wait.
func (l *Loader) compile(ctx context.Context, f *plugins.File) error {
	host := l.pluginHost()
	source := wasm.Source{Digest: f.SHA256(), Read: func() ([]byte, error) { return f.Module(), nil }}
	module, err := wasm.Load(ctx, source, f.Manifest().Capabilities, host.CacheDir, host.Limits)
	if err == nil {
		module.Close()
	}
	return err
}
