package runtime

import (
	"maps"
	"slices"

	"github.com/hermbox/hermbox/internal/manifest"
)

// Needs are what an operator may have to provide for a backend.
type Needs struct {
	// Instructions are the backend's own, one step each.
	Instructions []string
	// Keys are its settings, and Credentials the variables that it signs in with.
	Keys, Credentials []string
	// Confined is true if the host confines its commands, and so has given it the keys
	// that end in _read, _write, _env and _network.
	Confined bool
}

// Needs returns what a backend needs, or why no command may run on it.
func (r *Runtime) Needs(name string) (Needs, error) {
	p, err := r.current()
	if err != nil {
		return Needs{}, err
	}
	entry, err := p.lookup(name)
	if err != nil {
		return Needs{}, p.report(err)
	}
	m := entry.Manifest()
	needs := Needs{Instructions: slices.Clone(m.Setup), Credentials: credentialsOf(entry), Confined: m.Capabilities.Confined != nil}
	for _, setting := range slices.Sorted(maps.Keys(manifest.Settings(m))) {
		needs.Keys = append(needs.Keys, manifest.Key(m, setting))
	}
	return needs, nil
}
