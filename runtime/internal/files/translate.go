package files

import (
	"path"
	"path/filepath"

	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// SandboxPath returns the path under which commands find a file of this machine's: one in the
// profile's cache folders, or under a mount. Any other path comes back unchanged.
func SandboxPath(t sandbox.Target, onHost string) string {
	p := t.Paths()
	for _, profile := range withResolved(t.Policy.Dirs.Profile) {
		if name, ok := sandbox.Below(onHost, profile); ok && inCache(name) && p.Cache != "" {
			return path.Join(p.Cache, name)
		}
	}
	if name, ok := p.ToSandbox(onHost); ok {
		return name
	}
	return onHost
}

// HostPath is the reverse of [SandboxPath].
func HostPath(t sandbox.Target, name string) string {
	p := t.Paths()
	if onHost, ok := p.MountedFrom(p.Expand(name)); ok {
		return onHost
	}
	if onHost, ok := p.ToHost(name); ok && onHost != p.Expand(name) {
		return onHost
	}
	if rest, ok := sandbox.Below(p.Expand(name), p.Cache); ok && inCache(rest) && p.Cache != "" {
		return filepath.Join(t.Policy.Dirs.Profile, rest)
	}
	return name
}
