package config

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/textfile"
)

// Variable is one variable of the merged environment.
type Variable struct {
	Name, Value string
	FromFile    bool // from the profile's or the managed .env
	FromProject bool // from the launch directory's .env: for commands, never for hermbox or its helpers
}

// Env returns the merged environment, sorted by name and with its secrets.
func (c *Config) Env() []Variable {
	byName := func(a, b Variable) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(c.variables), byName)
}

// UserVariable returns a variable's value as it would be without the project's .env.
func (c *Config) UserVariable(name string) string { return c.trusted[name] }

func (s Source) entries() []dotenv.Entry {
	entries := make([]dotenv.Entry, len(s.Environ))
	for i, pair := range s.Environ {
		entries[i].Name, entries[i].Value, _ = strings.Cut(pair, "=")
	}
	return entries
}

func valuesOf(entries []dotenv.Entry) map[string]string {
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		if e.Fault == "" {
			values[e.Name] = e.Value
		}
	}
	return values
}

func parseEnv(file textfile.File, outer map[string]string) ([]dotenv.Entry, error) {
	text, err := file.Text()
	if err != nil {
		return nil, inFile(file.Path, err)
	}
	entries := dotenv.Parse(text)
	if err := dotenv.Expand(entries, outer); err != nil {
		return nil, inFile(file.Path, err)
	}
	return entries, nil
}

// parseUserEnv is parseEnv with a warning for bad lines, which python-dotenv skips.
func (c *Config) parseUserEnv(file textfile.File, outer map[string]string) ([]dotenv.Entry, error) {
	const maxReported = 5
	entries, err := parseEnv(file, outer)
	bad := 0
	for _, e := range entries {
		if e.Fault == "" {
			continue
		}
		bad++
		if bad <= maxReported {
			c.warn(envName, "%s:%d: %s; the line is skipped", file.Path, e.Line, e.Fault)
		}
	}
	if bad > maxReported {
		c.warn(envName, "%s: %d more bad lines are skipped", file.Path, bad-maxReported)
	}
	return entries, err
}

func (c *Config) mergeEnvironment(hasProfileEnv bool) {
	c.trusted = c.source.variables()
	c.variables = make(map[string]Variable, len(c.trusted))
	for name, value := range c.trusted {
		c.variables[name] = Variable{Name: name, Value: value}
	}
	for name, value := range c.readProjectEnv() {
		if _, taken := c.variables[name]; !taken || !hasProfileEnv {
			c.variables[name] = Variable{Name: name, Value: value, FromProject: true}
		}
	}
	c.readOtherEnvFiles()
	for name, value := range valuesOf(slices.Concat(c.profileEnv, c.managed.env)) {
		c.variables[name] = Variable{Name: name, Value: value, FromFile: true}
		c.trusted[name] = value
	}
}

// readProjectEnv returns what the launch directory's .env may set. The file
// comes with a cloned repository, so no fault in it stops hermbox.
func (c *Config) readProjectEnv() map[string]string {
	if c.source.Dir == "" || sameDir(c.source.Dir, c.profile) || sameDir(c.source.Dir, c.managed.dir) {
		return nil
	}
	file := c.read(c.source.Dir, envName)
	if !file.Exists || errors.Is(file.Err, textfile.ErrNotRegular) { // often a Python environment
		return nil
	}
	// X=${SOME_TOKEN} would carry a secret past the stripping by name.
	visible := c.source.variables()
	maps.DeleteFunc(visible, func(name, _ string) bool { return c.catalog.isCredential(name) })
	entries, err := c.parseUserEnv(file, visible)
	if err != nil {
		c.warn(envName, "%v; the file is ignored", err)
	}
	c.noteProjectEnv(entries)
	values := valuesOf(entries)
	var refused []string
	for name := range values {
		if c.catalog.configuresHermbox(name) {
			refused = append(refused, name)
			delete(values, name)
		}
	}
	if len(refused) > 0 {
		slices.Sort(refused)
		c.warn(envName, "%s: ignoring %q, because a project cannot configure hermbox or its helpers; use %s",
			file.Path, refused, filepath.Join(c.profile, envName))
	}
	return values
}

func sameDir(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Variables that configure hermbox, the shell, the loader or a backend's tools.
var (
	configuringNames = []string{
		"PATH", "HOME", "USER", "LOGNAME", "USERPROFILE", "SHELL", "TMPDIR", "TMP", "TEMP",
		"ENV", "SHELLOPTS", "IFS", "CDPATH", "PS4", "PROMPT_COMMAND", "GLOBIGNORE", "EXECIGNORE", "POSIXLY_CORRECT",
		"GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH", "HOSTALIASES", "GODEBUG", "GOTRACEBACK",
		"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSLKEYLOGFILE", "CONTAINER_HOST", "CONTAINER_CONNECTION",
	}
	configuringPrefixes = []string{
		terminalPrefix, "HERMES_", "_HERMES_", "HERMBOX_", "BASH", "LD_", "DYLD_", "XDG_", "SSL_CERT_", "GIT_", "SSH_",
		"DOCKER_", "CONTAINERS_", "PODMAN_", "APPTAINER", "SINGULARITY", "KUBE", "MODAL_", "DAYTONA_", "VERCEL_",
	}
)

func (c *catalog) configuresHermbox(name string) bool {
	name = strings.ToUpper(name)
	starts := func(prefix string) bool { return strings.HasPrefix(name, strings.ToUpper(prefix)) }
	ownedBy := func(backend string) bool { return starts(backend + "_") }
	return slices.Contains(configuringNames, name) || strings.HasSuffix(name, "_PROXY") ||
		slices.ContainsFunc(configuringPrefixes, starts) ||
		slices.ContainsFunc(c.credentials, func(secret string) bool { return strings.EqualFold(secret, name) }) ||
		slices.ContainsFunc(c.applied, func(key *knownKey) bool { return slices.ContainsFunc(key.owners, ownedBy) })
}
