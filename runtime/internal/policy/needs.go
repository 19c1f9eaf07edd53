package policy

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
	// Confined is true if the host confines its commands, and so has given it the jail's keys.
	Confined bool
}

// Needs returns what a backend needs, or why no command may run on it.
func (p *Policy) Needs(name string) (Needs, error) {
	entry, err := p.Lookup(name)
	if err != nil {
		return Needs{}, err
	}
	m := entry.Manifest()
	needs := Needs{
		Instructions: slices.Clone(m.Setup),
		Credentials:  CredentialsOf(entry),
		Confined:     m.Capabilities.Confined != nil,
	}
	for _, setting := range slices.Sorted(maps.Keys(manifest.Settings(m))) {
		needs.Keys = append(needs.Keys, m.Key(setting))
	}
	return needs, nil
}
