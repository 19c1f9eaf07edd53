package policy

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/internal/wasmbackend"
)

// An installed is a third party's plugin under one policy. Its backend has no module but
// the one that [installed.open] gives, so no path can run one that is not admitted.
type installed struct {
	record  *plugins.Installed
	pins    func() plugins.Pins
	backend *wasmbackend.Backend
	// fault is why the plugin is set aside, if it is.
	fault error
	// withholds is the record's Withholds, worked out once.
	withholds func() (strip, credentials []string)

	verified atomic.Pointer[[]statefile.Stamp] // of the files, when they were last found to be the granted ones
}

// admit says why the plugin may not run. It reads the file only if that seems to have changed.
func (i *installed) admit() error {
	if i.fault != nil {
		return i.fault
	}
	if stamps := i.verified.Load(); stamps != nil && !slices.ContainsFunc(*stamps, statefile.Stamp.Changed) {
		return nil
	}
	var stamps []statefile.Stamp
	for _, path := range i.record.Files() {
		stamps = append(stamps, statefile.StampOf(path))
	}
	if _, err := i.record.Load(i.pins()); err != nil {
		return err
	}
	i.verified.Store(&stamps)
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

// newInstalled returns the user's plugins by name. One that does not fit gets a fault. Managed
// ones go first, and then enabled ones, so that it is never a newcomer that breaks them.
func (l *Loader) newInstalled(inventory *plugins.Inventory, pins func() plugins.Pins) map[string]*installed {
	all, owners := map[string]*installed{}, map[string]string{}
	for _, turn := range []struct{ managed, enabled bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		for _, record := range inventory.Plugins {
			if record.Managed != turn.managed || (record.Grant != nil) != turn.enabled {
				continue
			}
			i := &installed{record: record, pins: pins, fault: record.Fault}
			i.withholds = sync.OnceValues(func() (_, _ []string) { return record.Withholds(pins(), i.fault != nil) })
			i.backend = wasmbackend.New(record.Manifest, i.open, l.pluginHost())
			if i.fault == nil {
				i.fault = claimKeys(owners, record.Manifest)
			}
			all[record.Manifest.Name] = i
		}
	}
	return all
}

// claimKeys refuses a plugin whose setting is another's, as a_b's "c" would be a's "b_c".
func claimKeys(owners map[string]string, m abi.Manifest) error {
	var keys []string
	for name := range manifest.Settings(m) {
		keys = append(keys, m.Key(name))
	}
	slices.Sort(keys)
	for _, key := range keys {
		if owner := owners[key]; owner != "" {
			return abi.Errorf(abi.Denied, "the plugin %s declares %s, which is a setting of %s", m.Name, key, owner).
				WithHint("remove it with `hermbox plugins remove %s`", m.Name)
		}
	}
	for _, key := range keys {
		owners[key] = m.Name
	}
	return nil
}

// keepLoaded carries over the plugins that a reload left as they were, with their compiled
// modules and their connections.
func (p *Policy) keepLoaded(previous *Policy) {
	samePins := !slices.ContainsFunc(plugins.Keys(), func(key config.Key) bool {
		before, _ := previous.Config.Get(key.Name)
		after, _ := p.Config.Get(key.Name)
		return fmt.Sprintf("%#v", before) != fmt.Sprintf("%#v", after)
	})
	if !samePins {
		return
	}
	for name, i := range p.installed {
		old := previous.installed[name]
		if old != nil && old.fault == nil && i.fault == nil && old.record.Same(i.record) {
			p.installed[name] = old
		}
	}
}

// closeReplaced frees the plugins that the next policy does not have.
func (l *Loader) closeReplaced(previous, next *Policy) {
	for name, old := range previous.installed {
		if next.installed[name] == old || old.record.Grant == nil {
			continue
		}
		if l.BeforeUnload != nil {
			l.BeforeUnload(name)
		}
		old.backend.Close()
		l.replaced = append(l.replaced, old.backend)
	}
}
