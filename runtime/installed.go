package runtime

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/wasmbackend"
)

// An installed is a third party's plugin under one policy. Its backend has no module but
// the one that [installed.open] gives, so no path can run one that is not admitted.
type installed struct {
	record  *plugins.Installed
	pins    func() plugins.Pins
	backend *wasmbackend.Backend
	// withholds is the record's Withholds, worked out once.
	withholds func() (strip, credentials []string)

	verified atomic.Pointer[statefile.Stamp] // of the file, when it was last found to be the granted one
}

// admit says why the plugin may not run. It reads the file only if that seems to have changed.
func (i *installed) admit() error {
	if stamp := i.verified.Load(); stamp != nil && !stamp.Changed() {
		return nil
	}
	stamp := statefile.StampOf(i.record.Path)
	if _, err := i.record.Load(i.pins()); err != nil {
		return err
	}
	i.verified.Store(&stamp)
	return nil
}

// open checks the digest again on a cache miss, so that it is that of the very bytes compiled.
// Once admitted, the plugin can come from the cache whatever has become of its file: a command
// that an update overtakes must still be read to its end, or killed.
func (i *installed) open() (wasm.Source, error) {
	source := wasm.Source{Digest: i.record.SHA256, Read: func() ([]byte, error) { return i.record.Load(i.pins()) }}
	if i.verified.Load() != nil {
		return source, nil
	}
	return source, i.admit()
}

// addInstalled gives a policy the profile's plugins. One that does not fit gets a fault, and
// enabled ones go first, so that it is never a newcomer that breaks them.
func (r *Runtime) addInstalled(p *policy) {
	p.inventory, p.installed = plugins.Scan(r.profile), map[string]*installed{}
	owners := map[string]string{}
	for _, enabled := range []bool{true, false} {
		for _, record := range p.inventory.Plugins {
			if (record.Grant != nil) != enabled {
				continue
			}
			i := &installed{record: record, pins: p.pins}
			i.withholds = sync.OnceValues(func() (_, _ []string) { return record.Withholds(p.pins()) })
			i.backend = wasmbackend.New(record.Manifest, i.open, r.pluginHost())
			p.installed[record.Manifest.Name] = i
			if record.Fault == nil {
				record.Fault = claimKeys(owners, record.Manifest)
			}
		}
	}
}

// claimKeys refuses a plugin whose setting is another's, as a_b's "c" would be a's "b_c".
func claimKeys(owners map[string]string, m abi.Manifest) error {
	var keys []string
	for name := range manifest.Settings(m) {
		keys = append(keys, manifest.Key(m, name))
	}
	slices.Sort(keys)
	for _, key := range keys {
		if owner := owners[key]; owner != "" {
			return abi.Errorf(abi.Denied, "the plugin %s declares %s, which is a setting of %s", m.Name, key, owner).
				WithHint("remove one of them with `hermbox plugins remove`")
		}
	}
	for _, key := range keys {
		owners[key] = m.Name
	}
	return nil
}

// register returns a registry of the built-in backends and of the sound plugins.
func (r *Runtime) register(installed map[string]*installed) (*backend.Registry, error) {
	registry := &backend.Registry{}
	for _, entry := range r.builtin {
		if err := registry.Register(entry.Backend, entry.Origin); err != nil {
			return nil, err
		}
	}
	for _, i := range installed {
		if i.record.Fault == nil {
			i.record.Fault = registry.Register(i.backend, backend.Installed)
		}
	}
	return registry, nil
}

// keepLoaded carries over the plugins that a reload left as they were, with their compiled
// modules and their connections.
func (p *policy) keepLoaded(previous *policy) {
	samePins := !slices.ContainsFunc(plugins.Keys(), func(key config.Key) bool {
		before, _ := previous.config.Get(key.Name)
		after, _ := p.config.Get(key.Name)
		return fmt.Sprintf("%#v", before) != fmt.Sprintf("%#v", after)
	})
	for name, i := range p.installed {
		if old := previous.installed[name]; samePins && old != nil && old.record.Fault == nil && i.record.Fault == nil && old.record.Same(i.record) {
			p.installed[name] = old
		}
	}
}

// closeReplaced frees the plugins that the next policy does not have. A runner that one of
// them keeps open would go on carrying commands through the old module.
func (r *Runtime) closeReplaced(previous, next *policy) {
	if previous == nil {
		return
	}
	replaced := maps.Clone(previous.installed)
	maps.DeleteFunc(replaced, func(name string, old *installed) bool { return next.installed[name] == old || old.record.Grant == nil })
	if len(replaced) == 0 {
		return
	}
	sandboxes, _ := r.store.Sandboxes() // no command can use one whose record is unreadable
	for _, sandbox := range sandboxes {
		if replaced[sandbox.Backend] != nil {
			r.shell.Drop(sandbox.ID + " ")
		}
	}
	for _, old := range replaced {
		old.backend.Close()
		r.replaced = append(r.replaced, old.backend)
	}
}

// lookup finds a backend that commands may run on.
func (p *policy) lookup(name string) (backend.Entry, error) {
	entry, err := p.backends.Lookup(name)
	if i := p.installed[strings.ToLower(name)]; i != nil && (err != nil || entry.Origin == backend.Installed) {
		err = i.admit()
	} else if err == nil && entry.Origin == backend.Bundled {
		err = p.pins().CheckCapabilities(entry.Manifest())
	}
	if err != nil && abi.AsError(err).Kind == abi.Denied {
		err = refusal{err}
	}
	if err != nil {
		return backend.Entry{}, err
	}
	return entry, nil
}
