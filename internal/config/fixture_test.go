package config

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMain(m *testing.M) {
	// Defaults only: the command line is parsed afterwards, by Run.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The files of a machine, relative to its root.
const (
	userYAML    = "home/.hermes/config.yaml"
	userEnv     = "home/.hermes/.env"
	projectEnv  = "project/.env"
	managedYAML = "etc/config.yaml"
	managedEnv  = "etc/.env"
	enforce     = "etc/enforce"

	pinDocker = "terminal:\n  backend: docker\n"
)

type files map[string]string

func testSchema() Schema {
	return Schema{
		Keys: []Key{
			{Name: "terminal.jail_read", Type: List, Backend: "jail"},
			{Name: "terminal.jail_network", Type: Bool, Backend: "jail"},
			{Name: "terminal.acme_url", Type: URL, Default: "https://api.acme.example", Backend: "acme"},
			{Name: "terminal.acme_cpu", Type: Float, Default: 2, Backend: "acme"},
			{Name: "terminal.acme_tags", Type: Map, Backend: "acme"},
		},
		Credentials: []string{"VENDOR_LOGIN"},
	}
}

// A machine is a home, a project and a system directory under a temporary root.
type machine struct {
	testing.TB
	Source
	root string
}

func newMachine(t testing.TB, contents files, environ ...string) *machine {
	m := &machine{TB: t, root: t.TempDir()}
	m.Source = Source{
		Environ:   append([]string{"HOME=" + m.path("home")}, environ...),
		Dir:       m.path("project"),
		systemDir: m.path("etc"),
	}
	for name, text := range contents {
		m.write(name, text)
	}
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) write(name, text string) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	m.must(os.RemoveAll(m.path(name)))
	m.must(os.WriteFile(m.path(name), []byte(text), 0o600))
}

func (m *machine) text(name string) string {
	m.Helper()
	data, err := os.ReadFile(m.path(name))
	m.must(err)
	return string(data)
}

// makeUnreadable takes away a file's permissions. Root reads it regardless, so
// for root it becomes a link to itself.
func (m *machine) makeUnreadable(name string) {
	m.Helper()
	m.must(os.Chmod(m.path(name), 0))
	if _, err := os.ReadFile(m.path(name)); err == nil {
		m.must(os.Remove(m.path(name)))
		m.must(os.Symlink(m.path(name), m.path(name)))
	}
}

func (m *machine) load() *Config {
	m.Helper()
	c, err := Load(m.Source, testSchema())
	m.must(err)
	return c
}

func (m *machine) loadError() error {
	_, err := Load(m.Source, testSchema())
	return err
}

func (m *machine) reload(c *Config) *Config {
	m.Helper()
	next, err := c.Reload(testSchema())
	m.must(err)
	return next
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func equal[T any](t fataler, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func wantError(t fataler, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
		return
	}
	wantOne(t, []string{err.Error()}, parts...)
}

// wantOne checks that exactly one of the messages holds all the parts.
func wantOne(t fataler, messages []string, parts ...string) {
	t.Helper()
	if n := len(matching(messages, parts...)); n != 1 {
		t.Fatalf("%d messages hold %q, want 1, in:\n%s", n, parts, strings.Join(messages, "\n"))
	}
}

func wantNone(t fataler, messages []string, parts ...string) {
	t.Helper()
	if found := matching(messages, parts...); found != nil {
		t.Fatalf("unwanted messages:\n%s", strings.Join(found, "\n"))
	}
}

func matching(messages []string, parts ...string) (found []string) {
	for _, message := range messages {
		holdsAll := true
		for _, part := range parts {
			holdsAll = holdsAll && strings.Contains(message, part)
		}
		if holdsAll {
			found = append(found, message)
		}
	}
	return found
}

func findings(c *Config, status Status) (details []string) {
	for _, f := range c.Findings() {
		if f.Status == status {
			details = append(details, f.Detail)
		}
	}
	return details
}

func shown(c *Config, key string) Value {
	v, _ := c.Get(key)
	return v
}

func environment(c *Config) map[string]string {
	values := map[string]string{}
	for _, v := range c.Env() {
		values[v.Name] = v.Value
	}
	return values
}
