package sandbox

import (
	"cmp"
	"path/filepath"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// HeldDir returns where jails keep what they take back. Profiles share it, since their jails may
// share a workspace.
func HeldDir(dirs policy.Dirs) string { return filepath.Join(dirs.MainProfile(), "hermbox", "protect") }

// CheckUnprotected refuses a file that a jail would only take back.
func (t Target) CheckUnprotected(resolved string) error {
	reason, protected := t.WhyProtected(resolved)
	if !protected {
		return nil
	}
	return abi.Errorf(abi.Denied, "%q is protected: %s", resolved, reason).
		WithHint("%s", t.howToAllow(t.Backend.Manifest().Key(manifest.ConfinedWrite)))
}

// protection says what a jail needs to guard its workspace. written is jail_write.
func (t Target) protection(written []string) backend.Protection {
	p := t.Policy
	home := p.Config.UserHome()
	protection := backend.Protection{Store: HeldDir(p.Dirs), UserHome: home}
	protection.Sandboxes = []string{paths.Resolve(p.Dirs.MainProfile())}
	for _, path := range written {
		protection.Open = append(protection.Open, paths.Resolve(filepath.Clean(paths.ExpandHome(path, home))))
	}
	// The user's git may run with other variables than hermbox, so the usual files count too.
	for _, path := range []string{
		"/etc/gitconfig", p.Getenv("GIT_CONFIG_SYSTEM"),
		filepath.Join(cmp.Or(p.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "config"),
		filepath.Join(home, ".gitconfig"), p.Getenv("GIT_CONFIG_GLOBAL"),
	} {
		if filepath.IsAbs(path) {
			protection.GitConfigs = append(protection.GitConfigs, path)
		}
	}
	return protection
}
