package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
	"github.com/hermbox/hermbox/internal/textfile"
)

const (
	systemManagedDir = "/etc/hermes"
	enforceName      = "enforce"
	managedLabel     = "managed scope"
)

// Managed describes the administrator's policy.
type Managed struct {
	Dir       string   `json:"dir"`               // "" when there is no managed scope
	Files     []string `json:"files"`             // the paths whose contents are in force
	Keys      []string `json:"keys"`              // the pinned keys, sorted
	Variables []string `json:"variables"`         // the names of the pinned variables, sorted
	Plugins   []string `json:"plugins,omitempty"` // the names of the administrator's plugins
	Enforce   bool     `json:"enforce"`
}

// Managed returns the managed scope in force.
func (c *Config) Managed() Managed {
	m := Managed{Dir: c.managed.dir, Enforce: c.managed.enforce, Files: []string{}, Keys: []string{}}
	if c.managed.config != nil {
		m.Files = append(m.Files, c.managed.path(configName))
	}
	if len(c.managed.env) > 0 {
		m.Files = append(m.Files, c.managed.path(envName))
	}
	m.Files, m.Plugins = append(m.Files, c.managed.plugins.Paths...), slices.Clone(c.managed.plugins.Names)
	for _, name := range c.names {
		if c.settings[name].pinned() {
			m.Keys = append(m.Keys, name)
		}
	}
	m.Variables = slices.AppendSeq([]string{}, maps.Keys(valuesOf(c.managed.env)))
	slices.Sort(m.Variables)
	return m
}

type location struct {
	dir     string // "" when there is no managed scope
	enforce bool
}

func (l location) path(name string) string { return filepath.Join(l.dir, name) }

// expectedDir returns the managed directory, or where it would be looked for.
func (l location) expectedDir(source Source) string {
	return cmp.Or(l.dir, source.pathIn("HERMES_MANAGED_DIR"), source.systemDir, systemManagedDir)
}

type managedScope struct {
	location
	config *yamlfile.Node // nil without a good file
	env    []dotenv.Entry
	text   policyText // that config and env were read from
	good   lastGood

	fault      error // why an enforced policy cannot be read
	nearMisses []mistake

	plugins ManagedPlugins
}

func locateManaged(source Source) location {
	dir := cmp.Or(source.systemDir, systemManagedDir)
	if isEnforced(dir) {
		return location{dir: dir, enforce: true}
	}
	dir = cmp.Or(source.pathIn("HERMES_MANAGED_DIR"), dir)
	if info, err := os.Stat(dir); isAbsent(err) || err == nil && !info.IsDir() {
		return location{}
	}
	return location{dir: dir, enforce: isEnforced(dir)}
}

// isEnforced errs towards true: a directory that cannot be searched may well
// hold the marker.
func isEnforced(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, enforceName))
	return !isAbsent(err)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (c *Config) readManaged(last managedScope) {
	m := &c.managed
	m.location = locateManaged(c.source)
	switch asked := c.source.pathIn("HERMES_MANAGED_DIR"); {
	case asked == "" || asked == m.dir:
	case m.dir == "":
		c.warn(managedLabel, "HERMES_MANAGED_DIR names %s, which is not a directory, so no managed policy applies",
			asked)
	default:
		c.warn(managedLabel, "HERMES_MANAGED_DIR is ignored, because the policy in %s is enforced", m.dir)
	}
	// With no directory there is still a copy to remove.
	m.good = readLastGood(c.source, m.expectedDir(c.source), last.good)
	if m.dir == "" {
		return
	}
	if err := c.readManagedEnv(); err != nil {
		c.reportManagedFault(err, m.useEnv(m.good.text.Env))
	}
	if err := c.readManagedConfig(); err != nil {
		c.reportManagedFault(err, m.useConfig(m.good.text.Config))
	}
}

func (c *Config) readManagedEnv() error {
	m := &c.managed
	file := c.read(m.dir, envName)
	text, err := managedText(file, m.good.text.Env)
	if err != nil {
		return err
	}
	if m.env, err = parseManagedEnv(text); err != nil {
		return inFile(file.Path, err)
	}
	m.text.Env = storable(text)
	return nil
}

func (c *Config) readManagedConfig() error {
	m := &c.managed
	file := c.readConfig(m.dir)
	if !file.Exists {
		return nil
	}
	if file.Path != m.path(configName) {
		return fmt.Errorf("%s: it must be named %s", file.Path, configName)
	}
	text, err := managedText(file, m.good.text.Config)
	if err != nil {
		return err
	}
	if m.config, err = c.parseConfig(file.Path, text, valuesOf(m.env)); err != nil {
		return err
	}
	m.text.Config = storable(text)
	return nil
}

// storable replaces the stray bytes in a parsed file's comments, which JSON cannot hold.
func storable(text string) string { return strings.ToValidUTF8(text, "?") }

var errEmptied = errors.New("it has become empty, as if half-written (to lift the policy, remove the file)")

// managedText takes a file that has become empty for one whose rewriting has begun or failed.
func managedText(file textfile.File, lastGood string) (string, error) {
	text, err := file.Text()
	switch {
	case err != nil:
		return "", inFile(file.Path, err)
	case strings.TrimSpace(text) != "":
		return text, nil
	case file.Exists && lastGood != "":
		return "", inFile(file.Path, errEmptied)
	}
	return "", nil
}

// useEnv puts a copy of the .env in force, and reports whether there was one.
func (m *managedScope) useEnv(text string) bool {
	env, err := parseManagedEnv(text)
	if text == "" || err != nil {
		return false
	}
	m.env, m.text.Env = env, text
	return true
}

// useConfig is useEnv for config.yaml.
func (m *managedScope) useConfig(text string) bool {
	plain, _ := yamlfile.PlainBlanks(text)
	config, err := yamlfile.Parse(plain, valuesOf(m.env))
	if text == "" || err != nil {
		return false
	}
	m.config, m.text.Config = config, text
	return true
}

// parseManagedEnv expands variables from the file alone, so that the user's
// environment cannot steer the policy.
func parseManagedEnv(text string) ([]dotenv.Entry, error) {
	entries := dotenv.Parse(text)
	if err := dotenv.Expand(entries, nil); err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.Fault != "" {
			return nil, &textfile.LineError{Line: e.Line, Cause: e.Fault}
		}
	}
	return entries, nil
}

func (c *Config) reportManagedFault(err error, haveLastGood bool) {
	// An empty file may be meant, so it must not stop a fleet whose policy is at hand.
	refuses := c.managed.enforce && !errors.Is(err, errEmptied)
	if refuses && c.managed.fault == nil {
		c.managed.fault = err
	}
	outcome := "the file is ignored and its policy is NOT in force"
	switch {
	case refuses:
		outcome = "commands are refused"
	case haveLastGood:
		outcome = "its last good copy stays in force"
	}
	c.notify("managed file %v; %s until your administrator corrects it", err, outcome)
}

func (c *Config) reportNearMisses(keptPins bool) {
	outcome := "The line pins nothing"
	switch {
	case c.managed.enforce:
		outcome = "Commands are refused"
	case keptPins:
		outcome = "The last good policy's pins stay in force"
	}
	for _, m := range c.managed.nearMisses {
		text := m.String()
		if !strings.HasSuffix(text, "?") {
			text += "."
		}
		c.notify("%s %s until your administrator corrects it", text, outcome)
	}
}

// notify records a failure of the managed policy, which is shown on every run and in every result.
func (c *Config) notify(format string, args ...any) {
	detail := c.note(Fail, managedLabel, format, args...)
	c.warnings, c.notices = append(c.warnings, detail), append(c.notices, detail)
}
