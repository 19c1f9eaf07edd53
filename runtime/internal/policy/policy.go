// Package policy turns the configuration and the installed plugins into one immutable value
// that decides how a command runs. A call takes a [Policy] at its start, and what is displayed
// comes from the same value.
package policy

import (
	"cmp"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// A Policy is the rules in force at one moment. It never changes.
type Policy struct {
	Dirs     Dirs
	Config   *config.Config
	Settings Settings
	Backends *backend.Registry
	Secrets  *secrets.Set
	// Agent is nil unless a call has chosen one.
	Agent *Agent

	logger    *slog.Logger
	log       *logfile.Log
	origin    logfile.Origin // of what is logged
	inventory *plugins.Inventory
	installed map[string]*installed // by name; those with a fault are not among Backends
	pins      func() plugins.Pins
}

// Dirs are the directories that a runtime was opened with.
type Dirs struct {
	Profile, Launch string
}

// State returns a path under the directory that holds all of hermbox's own files.
func (d Dirs) State(name string) string { return filepath.Join(d.Profile, "hermbox", name) }

// MainProfile returns the profile that holds the named ones, which may be this one.
func (d Dirs) MainProfile() string {
	if parent := filepath.Dir(d.Profile); filepath.Base(parent) == "profiles" {
		return filepath.Dir(parent)
	}
	return d.Profile
}

// Workspace returns the top of the launch directory's git checkout, or else that directory.
func (d Dirs) Workspace() string {
	found, _ := workspace.Find(d.Launch) // one that is gone keeps its name
	return cmp.Or(found.Root, d.Launch)
}

// InProject returns the policy of a hermbox that was launched in dir, or p itself if dir is empty. The
// settings are the same, since no project has any.
func (p *Policy) InProject(dir string) *Policy {
	if dir == "" {
		return p
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(p.Dirs.Launch, dir)
	}
	next := *p
	next.Dirs.Launch, next.Secrets = filepath.Clean(dir), p.SecretsWith(dir)
	return &next
}

// GuardedDirs returns the directories that hold secrets and policy.
func (p *Policy) GuardedDirs() []string {
	dirs := []string{p.Dirs.Profile, "/etc/hermes"}
	if main := p.Dirs.MainProfile(); main != p.Dirs.Profile {
		dirs = append(dirs, main)
	}
	if managed := p.Config.Managed().Dir; managed != "" {
		dirs = append(dirs, managed)
	}
	return dirs
}

// ErrRefused marks an error as policy's no, as against a failure.
var ErrRefused = errors.New("refused by policy")

// Refuse marks err with [ErrRefused].
func Refuse(err error) error { return errs.Mark(err, ErrRefused) }

// configError gives an error of package config its kind.
func configError(err error) error {
	if errors.Is(err, config.ErrPinned) {
		return Refuse(abi.Errorf(abi.Denied, "%w", err))
	}
	return abi.Errorf(abi.NotConfigured, "%w", err)
}
