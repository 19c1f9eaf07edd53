package config

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hermbox/hermbox/runtime/config/internal/dotenv"
	"github.com/hermbox/hermbox/runtime/config/internal/textfile"
	"github.com/hermbox/hermbox/runtime/config/internal/yamlfile"
)

const (
	systemManagedDir = "/etc/hermes"
	enforceName      = "enforce"
)

// Managed describes the administrator's policy.
type Managed struct {
	Dir       string   `json:"dir"`       // "" when there is no managed scope
	Files     []string `json:"files"`     // the paths whose contents are in force
	Keys      []string `json:"keys"`      // the pinned keys, sorted
	Variables []string `json:"variables"` // the names of the pinned variables, sorted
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

type managedScope struct {
	location
	config *yamlfile.Node // nil without a good file
	env    []dotenv.Entry
	fault  error // of the files as they are now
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
		c.warn("managed scope", "HERMES_MANAGED_DIR names %s, which is not a directory, so no managed policy applies", asked)
	default:
		c.warn("managed scope", "HERMES_MANAGED_DIR is ignored, because the policy in %s is enforced", m.dir)
	}
	if m.dir == "" {
		return
	}
	if last.dir != m.dir {
		last = managedScope{}
	}

	var err error
	if m.env, err = parseManagedEnv(c.read(m.dir, envName)); err != nil {
		m.env = last.env
		c.reportManagedFault(err, last.env != nil)
	}
	if file := c.read(m.dir, configName); file.Exists {
		if m.config, err = parseConfig(file, valuesOf(m.env)); err != nil {
			m.config = last.config
			c.reportManagedFault(err, last.config != nil)
		}
	}
}

// parseManagedEnv expands variables from the file alone, so that the user's
// environment cannot steer the policy.
func parseManagedEnv(file textfile.File) ([]dotenv.Entry, error) {
	entries, err := parseEnv(file, nil)
	for _, e := range entries {
		if e.Fault != "" {
			return nil, inFile(file.Path, &textfile.LineError{Line: e.Line, Cause: e.Fault})
		}
	}
	return entries, err
}

func (c *Config) reportManagedFault(err error, haveLastGood bool) {
	c.managed.fault = cmp.Or(c.managed.fault, err)
	outcome := "the file is ignored and its policy is NOT in force"
	switch {
	case c.managed.enforce:
		outcome = "commands are refused"
	case haveLastGood:
		outcome = "its last good copy stays in force"
	}
	c.warnings = append(c.warnings, c.note(Fail, "managed scope", "managed file %v; %s until your administrator corrects it", err, outcome))
}
