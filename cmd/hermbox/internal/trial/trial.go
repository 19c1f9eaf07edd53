// Package trial tests a plugin against its service: the conformance suite, and checks
// that no secret gets out. The plugin is enabled only in a profile that lasts as long as
// the trial, under the administrator's policy.
package trial

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime"
)

// Options say how a plugin is tried.
type Options struct {
	// Settings are KEY=VALUE, and beat the user's own. A key is a setting's short name, or
	// a terminal key with or without "terminal.".
	Settings []string
	// Consent is as for enabling the plugin. Its Ask is shown the audit.
	Consent plugins.Consent
	// Only, if it is set, chooses the checks by name. A sandbox that cannot be made or destroyed, and a
	// secret in a file, are reported all the same.
	Only *regexp.Regexp
	// Report is given each check as it ends.
	Report func(Check)
}

// A Check is the outcome of one part of a trial. Its text has secrets masked.
type Check struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Skipped is set, with OK, if there was nothing to check. Detail says why.
	Skipped bool   `json:"skipped,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Trace holds the commands that were run for it, and what the plugin logged.
	Trace []string `json:"trace"`
}

type trial struct {
	Options
	file    *plugins.File
	name    string
	root    string
	rt      *runtime.Runtime
	trace   *trace
	secrets map[string]string // credentials and canaries, by variable
}

// Run tries a plugin with the user's credentials and settings for it, and changes nothing in
// their profile. Its sandbox is destroyed even if ctx is done. The error is for a trial
// that could not be held or finished, and not for a failed check.
func Run(ctx context.Context, user *runtime.Runtime, f *plugins.File, options Options) (err error) {
	if !slices.ContainsFunc(checkNames(), options.chooses) {
		return ErrNoCheck
	}
	manager, err := user.Plugins()
	if err != nil {
		return err
	}
	if options.Consent, err = manager.Vet(f, options.Consent); err != nil {
		return err
	}
	t := &trial{Options: options, file: f, name: f.Manifest().Name, trace: &trace{}, secrets: map[string]string{}}
	if t.root, err = os.MkdirTemp("", "hermbox-trial-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, statefile.RemoveAll(t.root)) }()
	if err := t.open(user); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.rt.Close()) }()
	if err := t.enable(ctx, user); err != nil {
		return err
	}

	err = t.check(ctx)
	t.report(checkCleanup, t.destroy(context.WithoutCancel(ctx)))
	t.report(checkFiles, t.searchFiles())
	return err
}

// open gives the trial the user's environment, in which the profile's .env is merged already.
func (t *trial) open(user *runtime.Runtime) error {
	c, err := user.Config()
	if err != nil {
		return err
	}
	// The trial's profile has no last good copy of the policy to go by.
	if notices := c.Notices(); len(notices) > 0 {
		return abi.Errorf(abi.Denied, "no plugin can be tried while the managed policy is broken: %s", notices[0])
	}
	credentials := manifest.Credentials(t.file.Manifest())
	var environ []string
	for _, v := range c.Env() {
		othersSetting := strings.HasPrefix(v.Name, "TERMINAL_") &&
			!strings.HasPrefix(v.Name, "TERMINAL_"+strings.ToUpper(t.name)+"_")
		if v.FromProject || othersSetting || v.Name == "HERMES_MANAGED_DIR" {
			continue
		}
		environ = append(environ, v.Name+"="+v.Value)
		if slices.Contains(credentials, v.Name) {
			t.secrets[v.Name] = v.Value
		}
	}
	// The trial must find the administrator's policy where the user's runtime did.
	if managed := c.Managed().Dir; managed != "" {
		environ = append(environ, "HERMES_MANAGED_DIR="+managed)
	}
	for _, name := range t.canaries() {
		t.secrets[name] = "canary-" + rand.Text()
		environ = append(environ, name+"="+t.secrets[name])
	}
	project := filepath.Join(t.root, "project")
	if err := os.MkdirAll(project, 0o700); err != nil {
		return err
	}
	t.rt, err = runtime.Open(runtime.Options{
		Environ: append(environ, "HERMES_HOME="+t.profile()), Dir: project, Logger: slog.New(t.trace),
	})
	return err
}

func (t *trial) profile() string { return filepath.Join(t.root, "profile") }

func (t *trial) enable(ctx context.Context, user *runtime.Runtime) error {
	manager, err := t.rt.Plugins()
	if err != nil {
		return err
	}
	if held, err := manager.Find(t.name); err == nil && held.Managed {
		if held.SHA256 != t.file.SHA256() {
			return abi.Errorf(abi.Denied, "%s is a managed plugin, so only its installed version can run here", t.name).
				WithHint("test this version on a machine where %s is not managed", t.name)
		}
		return t.configure(user) // it runs under the administrator's grant
	}
	if _, _, err := manager.Install(ctx, t.file, plugins.InstallOptions{}); err != nil {
		return err
	}
	if err := t.configure(user); err != nil {
		return err
	}
	if manager, err = t.rt.Plugins(); err != nil {
		return err
	}
	return manager.Enable(ctx, t.name, t.Consent)
}
