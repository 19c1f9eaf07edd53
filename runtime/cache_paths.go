package runtime

import (
	"context"
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// cacheBase returns where the cache belongs in the sandbox, or "" for nowhere. On this
// machine that can only be a jail's private home: all else is the user's.
func (t *target) cacheBase() string {
	base := path.Clean(expandHome(t.flags.CachePathBase, t.sandboxHome()))
	if !path.IsAbs(expandHome(base, "/")) || t.onThisMachine() && (!t.confined || !paths.Within(base, t.sandboxHome())) {
		return ""
	}
	return base
}

// SandboxPath returns the path under which the session's commands find a file of this
// machine's: one in the profile's cache folders, or under a mount. Any other path comes
// back unchanged. It starts nothing, so the result may begin with ~/.
func (s *Session) SandboxPath(ctx context.Context, backend, hostPath string) (string, error) {
	return s.translate(ctx, backend, hostPath, func(t *target) (string, bool) {
		for _, profile := range withResolved(s.runtime.profile) {
			if name, ok := below(hostPath, profile); ok && inCache(name) && t.cacheBase() != "" {
				return path.Join(t.cacheBase(), name), true
			}
		}
		for _, mount := range t.plan.Mounts {
			if name, ok := below(hostPath, mount.Host); ok {
				return path.Join(mount.Sandbox, name), true
			}
		}
		return "", false
	})
}

// HostPath is the reverse of [Session.SandboxPath]. It checks nothing: a path that comes
// from a model must still be read through [Session.ReadFile] or [Session.DeliverMedia].
func (s *Session) HostPath(ctx context.Context, backend, sandboxPath string) (string, error) {
	return s.translate(ctx, backend, sandboxPath, func(t *target) (string, bool) {
		expanded := expandHome(sandboxPath, t.sandboxHome())
		if onHost, ok := t.mountedFrom(expanded); ok {
			return onHost, true
		}
		name, ok := below(expanded, t.cacheBase())
		return filepath.Join(s.runtime.profile, name), ok && inCache(name) && t.cacheBase() != ""
	})
}

func (s *Session) translate(ctx context.Context, backend, name string, f func(*target) (string, bool)) (string, error) {
	err := s.errand(ctx, backend, func(_ context.Context, t *target) error {
		err := s.runtime.recallHome(t)
		if translated, ok := f(t); ok {
			name = translated
		}
		return err
	})
	return name, err
}

// recallHome gives a target the home that its sandbox last reported, without starting that.
func (r *Runtime) recallHome(t *target) error {
	stored, _, err := r.store.Sandbox(t.record.ID)
	t.record.Home = stored.Home
	return err
}

// below returns the path of name from dir, with slashes.
func below(name, dir string) (string, bool) {
	name, dir = filepath.Clean(name), filepath.Clean(dir)
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(name, dir)), "/"), paths.Within(name, dir)
}
