package policy

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
)

// A Loader keeps the policy up to date with the files. It is safe for concurrent use.
type Loader struct {
	// BeforeUnload, if set, is called with the name of a plugin that was updated or removed.
	BeforeUnload func(backend string)

	source  config.Source
	dirs    Dirs
	logger  *slog.Logger
	log     *logfile.Log
	builtin []backend.Entry

	// last is replaced under mu. A plugin's log reads it without, since a reload may be
	// waiting for that plugin.
	last   atomic.Pointer[Policy]
	mu     sync.Mutex
	warned map[string]bool
	// outdated is set while last is of an earlier environment.
	outdated bool
	// replaced plugins are closed again at the end: a command under way may have loaded one anew.
	replaced []io.Closer
}

// NewLoader reads the configuration and the backends' manifests. bundled may be nil.
func NewLoader(source config.Source, native []backend.Backend, bundled fs.FS, logger *slog.Logger) (*Loader, error) {
	profile, err := config.ProfileDir(source)
	if err != nil {
		return nil, configError(err)
	}
	l := &Loader{
		source: source, dirs: Dirs{Profile: profile, Launch: source.Dir}, logger: logger, warned: map[string]bool{},
	}
	l.log = logfile.New(l.dirs.State("log"))
	for _, b := range native {
		l.builtin = append(l.builtin, backend.Entry{Backend: b, Origin: backend.Native})
	}
	if err := l.addBundled(bundled); err != nil {
		return nil, err
	}
	if err := l.Reload(); err != nil {
		return nil, err
	}
	return l, nil
}

// Current returns the policy in force. While the files cannot be loaded there is none:
// a command never runs under a policy that the user has since changed.
func (l *Loader) Current() (*Policy, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.Last(); l.outdated || p.Config.Stale() || p.inventory.Stale() {
		if err := l.reload(); err != nil {
			return nil, err
		}
	}
	return l.Last(), nil
}

// CurrentOrLast is for showing records, which a fault in the files must not hide.
func (l *Loader) CurrentOrLast() *Policy {
	if p, err := l.Current(); err == nil {
		return p
	}
	return l.Last()
}

// Last returns the policy that was last loaded, and looks at no file.
func (l *Loader) Last() *Policy { return l.last.Load() }

// Reload reads the files again, whether or not they seem to have changed.
func (l *Loader) Reload() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reload()
}

// SetEnviron replaces the launching environment, from the next call. It must lead to the same profile.
func (l *Loader) SetEnviron(environ []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(environ, l.source.Environ) {
		l.source.Environ, l.outdated = slices.Clone(environ), true
	}
}

func (l *Loader) reload() error {
	previous := l.Last()
	next, err := l.load(previous)
	if err != nil {
		return err
	}
	l.outdated = false
	l.last.Store(next)
	if previous != nil {
		l.closeReplaced(previous, next)
	}

	for _, warning := range next.Warnings() {
		if !l.warned[warning] {
			l.warned[warning] = true
			next.Warn(warning)
		}
	}
	return nil
}

// load makes a policy. previous is nil the first time.
func (l *Loader) load(previous *Policy) (_ *Policy, err error) {
	inventory := plugins.Scan(l.dirs.Profile).WithManaged(config.ManagedStoreOf(l.source))
	p := &Policy{Dirs: l.dirs, logger: l.logger, log: l.log, inventory: inventory}
	p.pins = sync.OnceValue(func() plugins.Pins { return plugins.PinsOf(p.Config) })
	p.installed = l.newInstalled(p.inventory, p.pins)

	p.Backends, p.Config, err = l.configure(p.installed, previous)
	if err != nil && len(p.installed) > 0 {
		if err := l.setAsideMisfits(p.installed, previous); err != nil {
			return nil, err
		}
		p.Backends, p.Config, err = l.configure(p.installed, previous)
	}
	if err != nil {
		return nil, err
	}
	p.Config = p.Config.WithManagedPlugins(inventory.Managed)
	if previous != nil {
		p.keepLoaded(previous)
		if p.Backends, err = l.register(p.installed); err != nil {
			return nil, err
		}
	}
	p.Settings, p.Secrets = readSettings(p.Config), p.gatherSecrets()
	return p, nil
}

// configure registers the backends, and loads the configuration with their keys.
func (l *Loader) configure(with map[string]*installed, previous *Policy) (*backend.Registry, *config.Config, error) {
	registry, err := l.register(with)
	if err != nil {
		return nil, nil, err
	}
	var loaded *config.Config
	if previous == nil {
		loaded, err = config.Load(l.source, schemaOf(registry))
	} else {
		loaded, err = previous.Config.ReloadIn(l.source.Environ, schemaOf(registry))
	}
	if err != nil {
		return nil, nil, configError(err)
	}
	return registry, loaded, nil
}

// setAsideMisfits gives a fault to each plugin whose keys cannot be declared, so that it stops
// no other backend.
func (l *Loader) setAsideMisfits(all map[string]*installed, previous *Policy) error {
	_, without, err := l.configure(nil, previous)
	if err != nil {
		return err
	}
	for _, i := range all {
		if i.fault == nil {
			i.fault = l.checkAgainstBuiltin(without, i.record.Manifest)
		}
	}
	return nil
}

// register returns a registry of the built-in backends and of the sound plugins.
func (l *Loader) register(with map[string]*installed) (*backend.Registry, error) {
	registry := &backend.Registry{}
	for _, entry := range l.builtin {
		if err := registry.Register(entry.Backend, entry.Origin); err != nil {
			return nil, err
		}
	}
	for _, i := range with {
		if i.fault != nil {
			continue
		}
		if err := registry.Register(i.backend, backend.Installed); err != nil {
			i.fault = err
		}
	}
	return registry, nil
}

// Close closes every backend. No call may be under way.
func (l *Loader) Close() (err error) {
	for _, entry := range l.builtin {
		if closer, ok := entry.Backend.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, i := range l.Last().installed {
		err = errors.Join(err, i.backend.Close())
	}
	for _, closer := range l.replaced {
		err = errors.Join(err, closer.Close())
	}
	return err
}
