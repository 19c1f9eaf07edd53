// Package config resolves hermbox's settings and environment from the files
// that Hermes Agent uses, and edits those files.
//
// [Load] returns an immutable [Config]. Display ([Config.Get]) and execution
// ([Config.String] and its siblings) read the same resolved values, so what is
// shown is what runs. Before each command, a caller reloads a [Config.Stale]
// configuration, adds the call's choices with [Config.With], and asks
// [Config.Usable].
//
// The package reads neither the process's environment nor its working
// directory: both arrive in a [Source].
package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/runtime/config/internal/dotenv"
	"github.com/hermbox/hermbox/runtime/config/internal/textfile"
	"github.com/hermbox/hermbox/runtime/config/internal/yamlfile"
)

const (
	configName = "config.yaml"
	envName    = ".env"
)

// Source is how hermbox was launched.
type Source struct {
	Environ []string // the launching environment, as NAME=value
	Dir     string   // the launch directory; "" reads no project .env
	Profile string   // a named profile, or "" for the default one
	Overlay []string // settings as key=value; "terminal." may be left out

	systemDir string // stands in for /etc/hermes in tests
}

// Config is one resolved configuration. It never changes and is safe for
// concurrent use; the methods that edit files take effect on [Config.Reload].
type Config struct {
	source  Source
	catalog *catalog
	calls   []Call

	profile    string
	profileEnv []dotenv.Entry
	projectEnv []Variable // all that the project's .env assigns, in force or not
	managed    managedScope
	files      []textfile.File // all that were read, present or not

	variables map[string]Variable
	trusted   map[string]string // variables without the project's, for ${NAME}
	settings  map[string]*setting
	names     []string // of settings, sorted

	warnings []string
	noted    []Finding // what loading found, for Findings
}

// Load reads and merges every layer. It fails on a profile file that cannot be
// read or parsed, a bad overlay or a contradictory schema. Wrong values and
// faults in managed files are left to [Config.Usable] and [Config.Warnings].
func Load(source Source, schema Schema) (*Config, error) {
	source.Environ, source.Overlay = slices.Clone(source.Environ), slices.Clone(source.Overlay)
	return load(source, schema, &Config{})
}

// Reload reads the files again. A managed file that has become malformed keeps
// its last good contents. So does a profile .env that has become unreadable
// while the backend is pinned; without that pin it is an error, as in [Load].
func (c *Config) Reload(schema Schema) (*Config, error) {
	next, err := load(c.source, schema, c)
	for i := 0; err == nil && i < len(c.calls); i++ {
		next, err = next.With(c.calls[i])
	}
	return next, err
}

// Stale reports whether a file has changed since c was loaded. It parses
// nothing and is cheap enough to call before every command.
func (c *Config) Stale() bool {
	return locateManaged(c.source) != c.managed.location || slices.ContainsFunc(c.files, textfile.File.Changed)
}

// Usable returns why commands must not run on backend, or nil if they may: an
// enforced policy cannot be read ([ErrPinned]), or a value in force is wrong, in a general
// key or one of that backend's.
func (c *Config) Usable(backend string) error {
	if c.managed.enforce && c.managed.fault != nil {
		return fmt.Errorf("the enforced policy cannot be read: %w; it is %w, who must correct it", c.managed.fault, ErrPinned)
	}
	var wrong []error
	for _, key := range c.catalog.applied {
		if key.affects(backend) {
			wrong = append(wrong, c.settings[key.Name].problem())
		}
	}
	return errors.Join(wrong...)
}

// Warnings returns what the user should see on every run, once per process.
func (c *Config) Warnings() []string { return slices.Clone(c.warnings) }

func load(source Source, schema Schema, previous *Config) (_ *Config, err error) {
	c := &Config{source: source}
	if c.catalog, err = newCatalog(schema); err != nil {
		return nil, err
	}
	if c.profile, err = ProfileDir(source); err != nil {
		return nil, err
	}
	c.readManaged(previous.managed)

	envFile := c.read(c.profile, envName)
	if envFile.Err != nil {
		c.profileEnv = previous.profileEnv
	} else if c.profileEnv, err = c.parseUserEnv(envFile, source.variables()); err != nil {
		return nil, fmt.Errorf("%w; correct the file", err)
	}
	c.mergeEnvironment(envFile.Exists)

	configFile := c.read(c.profile, configName)
	tree, err := parseConfig(configFile, c.trusted)
	if err != nil {
		return nil, fmt.Errorf("%w; correct the file", err)
	}
	if c.profile != source.root() && !configFile.Exists && !envFile.Exists {
		c.warn("profile", "profile %q has no %s, so the defaults apply; check the name", source.Profile, configFile.Path)
	}
	if err := c.mergeLayers(tree); err != nil {
		return nil, err
	}

	if envFile.Err != nil {
		if backend := c.settings[keyBackend]; !backend.pinned() || backend.problem() != nil {
			return nil, fmt.Errorf("cannot read %w; make it readable or remove it", inFile(envFile.Path, envFile.Err))
		}
		c.warn("profile", "cannot read %v; going on, because your administrator pins the backend", inFile(envFile.Path, envFile.Err))
	}
	return c, nil
}

// read reads a file and remembers it for Stale.
func (c *Config) read(dir, name string) textfile.File {
	file := textfile.Read(filepath.Join(dir, name))
	c.files = append(c.files, file)
	return file
}

// inFile prefixes err with the file it is about, and the line if it has one.
func inFile(path string, err error) error {
	if at, ok := errors.AsType[*textfile.LineError](err); ok {
		return fmt.Errorf("%s:%d: %s", path, at.Line, at.Cause)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func parseConfig(file textfile.File, variables map[string]string) (*yamlfile.Node, error) {
	text, err := file.Text()
	if err != nil {
		return nil, inFile(file.Path, err)
	}
	root, err := yamlfile.Parse(text, variables)
	if err == nil {
		err = checkShape(root)
	}
	if err != nil {
		return nil, inFile(file.Path, err)
	}
	return root, nil
}

// checkShape rejects valid YAML whose meaning for hermbox would be a guess.
func checkShape(root *yamlfile.Node) error {
	if root.Kind != yamlfile.Map && root.Kind != yamlfile.Null {
		return &textfile.LineError{Line: root.Line, Cause: `expected "key: value" lines`}
	}
	for _, n := range root.Children {
		if !slices.Contains(sections, sectionOf(n.Key)) {
			continue
		}
		holdsKeys := n.Key != keyAllowlist && !strings.Contains(n.Key, ".")
		if holdsKeys && (n.Kind == yamlfile.Scalar || n.Kind == yamlfile.List) {
			return &textfile.LineError{Line: n.Line, Cause: n.Key + ` must hold indented "key: value" lines`}
		}
		if err := checkRepeats(n); err != nil {
			return err
		}
	}
	return nil
}

func checkRepeats(n *yamlfile.Node) error {
	if n.Repeats != 0 {
		return &textfile.LineError{Line: n.Line, Cause: fmt.Sprintf("%q is already on line %d", n.Key, n.Repeats)}
	}
	for _, child := range n.Children {
		if err := checkRepeats(child); err != nil {
			return err
		}
	}
	return nil
}
