package backend

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
)

// An Origin says where a backend came from, which decides the names it may have.
type Origin string

// The origins of a backend.
const (
	// Native backends are compiled into the program.
	Native Origin = "native"
	// Bundled backends are plugins that ship inside the program.
	Bundled Origin = "bundled"
	// Installed backends are anybody's plugins.
	Installed Origin = "installed"
)

// reserved are the names that configurations written for Hermes Agent expect to
// mean one thing, and those of hermbox's own plugins.
var reserved = []string{
	"local", "docker", "ssh", "singularity", "modal", "managed_modal", "daytona", "vercel_sandbox",
	"jail", "kubernetes", "e2b",
}

// An Entry is a backend in a [Registry].
type Entry struct {
	Backend
	Origin Origin
}

// A Registry maps names to backends. The zero value is empty, and is safe for
// concurrent use.
type Registry struct {
	mu      sync.RWMutex
	entries map[string]Entry
}

// Register adds a backend under the name in its manifest. It never replaces one.
func (r *Registry) Register(b Backend, origin Origin) error {
	name := b.Manifest().Name
	if err := CheckName(name); err != nil {
		return err
	}
	if origin != Native && origin != Bundled && slices.Contains(reserved, name) {
		return abi.Errorf(abi.Denied, "the backend name %q is reserved", name).
			WithHint("give the plugin another name in its manifest")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if holder, taken := r.entries[name]; taken {
		return abi.Errorf(abi.Denied, "the name %q is taken by a %s backend", name, holder.Origin).
			WithHint("give one of them another name in its manifest")
	}
	if r.entries == nil {
		r.entries = map[string]Entry{}
	}
	r.entries[name] = Entry{b, origin}
	return nil
}

// Lookup finds a backend by name, in any letter case. There is no fallback: an
// unknown name is an error that lists the known ones.
func (r *Registry) Lookup(name string) (Entry, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	entry, ok := r.entries[strings.ToLower(name)]
	if !ok {
		return Entry{}, abi.Errorf(abi.NotConfigured, "there is no backend named %q", name).
			WithHint("set terminal.backend or --backend to one of: %s", strings.Join(r.names(), ", "))
	}
	return entry, nil
}

// All returns every backend, in order of name.
func (r *Registry) All() []Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var all []Entry
	for _, name := range r.names() {
		all = append(all, r.entries[name])
	}
	return all
}

func (r *Registry) names() []string { return slices.Sorted(maps.Keys(r.entries)) }

// CheckName returns an error unless name is fit to be a backend's. Names end up in
// paths, configuration keys and variable names.
func CheckName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	if name == "" || len(name) > 32 || !strings.Contains(letters, name[:1]) ||
		strings.Trim(name, letters+"0123456789_") != "" {
		return abi.Errorf(abi.Invalid, "%.40q is not a valid name", name).
			WithHint("use up to 32 lower-case letters, digits and underscores, starting with a letter")
	}
	return nil
}
