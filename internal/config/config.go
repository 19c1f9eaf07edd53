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
//
// A wrong value is never replaced by the default. A near miss, which is a line that sets nothing but was very
// likely meant to, counts as a wrong value if ignoring it would lose a protection. A managed directory that the
// user cannot search counts as enforced, since it may hold the marker. An unreadable .env in the profile is an
// error, unless the backend is pinned: then it cannot have chosen a safer one.
package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
	"github.com/hermbox/hermbox/internal/textfile"
)

const (
	configName = "config.yaml"
	envName    = ".env"
)

// otherConfigNames are what people and editors call config.yaml by mistake.
var otherConfigNames = []string{"config.yml", "config.yaml.txt", "Config.yaml"}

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
	configName string // of the profile's file
	profileEnv []dotenv.Entry
	projectEnv []Variable // all that the project's files assign, in force or not
	managed    managedScope
	files      []textfile.File // all that were read, present or not
	envFiles   []string        // as [envListings.search] found them
	listings   *envListings

	variables map[string]Variable
	trusted   map[string]string // variables without the project's, for ${NAME}
	settings  map[string]*setting
	names     []string // of settings, sorted
	unknown   []unknownLeaf

	warnings []string
	notices  []string  // those of warnings that every result repeats
	noted    []Finding // what loading found, for Findings
}

// Load reads and merges every layer. It fails on a profile file that cannot be
// read or parsed, a bad overlay or a contradictory schema. Wrong values and
// faults in managed files are left to [Config.Usable] and [Config.Warnings].
//
// When the managed policy has changed, Load stores a copy of it in the root
// profile. That copy stays in force while a managed file is malformed.
func Load(source Source, schema Schema) (*Config, error) {
	source.Environ, source.Overlay = slices.Clone(source.Environ), slices.Clone(source.Overlay)
	return load(source, schema, &Config{listings: &envListings{}})
}

// Reload reads the files again. A profile .env that has become unreadable keeps
// its contents while the backend is pinned; without that pin it is an error, as in [Load].
func (c *Config) Reload(schema Schema) (*Config, error) { return c.ReloadIn(c.source.Environ, schema) }

// ReloadIn is [Config.Reload] under another launching environment.
func (c *Config) ReloadIn(environ []string, schema Schema) (*Config, error) {
	source := c.source
	source.Environ = slices.Clone(environ)
	next, err := load(source, schema, c)
	for i := 0; err == nil && i < len(c.calls); i++ {
		next, err = next.With(c.calls[i])
	}
	return next, err
}

// Stale reports whether a file has changed since c was loaded. It parses
// nothing and is cheap enough to call before every command.
func (c *Config) Stale() bool {
	return locateManaged(c.source) != c.managed.location || slices.ContainsFunc(c.files, textfile.File.Changed) ||
		!slices.Equal(c.searchEnvFiles(), c.envFiles)
}

// Usable returns why commands must not run on backend, or nil if they may: an
// enforced policy cannot be read or has a near miss ([ErrPinned]), or a value in force is
// wrong, in a general key or one of that backend's.
func (c *Config) Usable(backend string) error {
	if c.managed.fault != nil {
		return fmt.Errorf("the enforced policy cannot be read: %w; it is %w, who must correct it",
			c.managed.fault, ErrPinned)
	}
	if c.managed.enforce && len(c.managed.nearMisses) > 0 {
		return fmt.Errorf("the enforced policy is %w, who must correct it: %s", ErrPinned, c.managed.nearMisses[0])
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

// Notices returns those of the warnings that the result of every command should repeat,
// because the managed policy is not in force as it is written.
func (c *Config) Notices() []string { return slices.Clone(c.notices) }

func load(source Source, schema Schema, previous *Config) (_ *Config, err error) {
	c := &Config{source: source, listings: previous.listings}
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

	configFile := c.readConfig(c.profile)
	c.configName = filepath.Base(configFile.Path)
	tree, err := c.parseProfileConfig(configFile)
	if err != nil {
		return nil, fmt.Errorf("%w; correct the file", err)
	}
	if c.profile != source.root() && !configFile.Exists && !envFile.Exists {
		c.warn("profile", "profile %q has no %s, so the defaults apply; check the name",
			source.Profile, configFile.Path)
	}
	if err := c.mergeLayers(tree); err != nil {
		return nil, err
	}
	c.saveLastGood()

	if envFile.Err != nil {
		if backend := c.settings[KeyBackend]; !backend.pinned() || backend.problem() != nil {
			return nil, fmt.Errorf("cannot read %w; make it readable or remove it", inFile(envFile.Path, envFile.Err))
		}
		c.warn("profile", "cannot read %v; going on, because your administrator pins the backend",
			inFile(envFile.Path, envFile.Err))
	}
	return c, nil
}

// read reads a file and remembers it for Stale.
func (c *Config) read(dir, name string) textfile.File {
	file := textfile.Read(filepath.Join(dir, name))
	c.files = append(c.files, file)
	return file
}

// readConfig reads a directory's config.yaml or, if it has none, a file with nearly that name.
func (c *Config) readConfig(dir string) textfile.File {
	file := c.read(dir, configName)
	if file.Exists {
		return file
	}
	for _, name := range otherConfigNames {
		if other := c.read(dir, name); other.Exists {
			return other
		}
	}
	return file
}

// inFile prefixes err with the file it is about, and the line if it has one.
func inFile(path string, err error) error {
	if at, ok := errors.AsType[*textfile.LineError](err); ok {
		return fmt.Errorf("%s:%d: %s", path, at.Line, at.Cause)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func (c *Config) parseProfileConfig(file textfile.File) (*yamlfile.Node, error) {
	text, err := file.Text()
	if err != nil {
		return nil, inFile(file.Path, err)
	}
	if c.configName != configName {
		c.warn("profile", "%s is used, but Hermes reads only %s; rename it", file.Path, configName)
	}
	return c.parseConfig(file.Path, text, c.trusted)
}

func (c *Config) parseConfig(path, text string, variables map[string]string) (*yamlfile.Node, error) {
	text, line := yamlfile.PlainBlanks(text)
	if line > 0 {
		c.note(Warn, "pasted text", "%s:%d: a no-break space or an invisible character, which Hermes may misread; "+
			"type the line again", path, line)
	}
	root, err := yamlfile.Parse(text, variables)
	if err == nil {
		err = checkShape(root)
	}
	if err != nil {
		return nil, inFile(path, err)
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
		holdsKeys := n.Key != KeyAllowlist && !strings.Contains(n.Key, ".")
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
