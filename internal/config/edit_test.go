package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestSetReadsBack(t *testing.T) {
	m := newMachine(t, nil, "SECONDS=7")
	for _, tt := range []struct {
		key, text string
		want      any
	}{
		{KeyBackend, "Jail", "jail"},
		{KeyTimeout, "60", 60},
		{KeyTimeout, "${SECONDS}", 7},
		{KeyCwd, "/a b/#c: d", "/a b/#c: d"},
		{KeyCwd, "null", "null"},
		{KeyApprovalMode, "off", "off"},
		{KeyDeny, `["rm *", "*${SECONDS}"]`, []string{"rm *", "*7"}},
		{KeyDeny, "[]", []string{}},
		{"terminal.jail_network", "yes", true},
		{"terminal.container_cpu", "1.5", 1.5},
		{"terminal.docker_env", `{"A": 1}`, map[string]any{"A": "1"}},
		{"terminal.docker_env.b.c", "007", "007"},
		{"gateway.port", "80", 80},
		{"model.default", "a: b #c", "a: b #c"},
		{"model.fallbacks", "[a, 1]", []any{"a", 1}},
	} {
		m.must(m.load().Set(tt.key, tt.text))
		equal(t, shown(m.load(), tt.key).Value, tt.want)
	}
	wantOne(t, []string{m.text(userYAML)}, "timeout: ${SECONDS}\n", `mode: "off"`)

	m.must(m.load().Unset(KeyTimeout))
	equal(t, m.load().Int(KeyTimeout), 180)
	m.must(m.load().Unset("terminal"))
	equal(t, m.load().String(KeyBackend), "local")
}

func TestEditsAreValidated(t *testing.T) {
	m := newMachine(t, nil)
	c := m.load()
	for _, tt := range []struct {
		err   error
		cause string
	}{
		{c.Set("terminal.bakend", "jail"), "did you mean terminal.backend?"},
		{c.Set("backend", "jail"), "did you mean terminal.backend?"},
		{c.Set("gateway.strcit", "true"), "did you mean gateway.strict?"},
		{c.Set("nothing.like.it", "1"), "unknown key"},
		{c.Set("terminal.backend.x", "1"), "unknown key"},
		{c.Set("model.", "1"), "unknown key"},
		{c.Set("", "1"), "unknown key"},
		{c.Set("terminal", "jail"), "is a section"},
		{c.Set(KeyBackend, " "), "cannot be empty"},
		{c.Set(KeyTimeout, "-1"), "from 1 to"},
		{c.Set(KeyApprovalMode, "yolo"), "one of manual, off"},
		{c.Set(KeyCwd, "\xff"), "UTF-8"},
		{c.Set("terminal.container_disk", "big"), "whole number"},
		{c.Set("terminal.jail_read", "/a,/b"), "must be a list"},
		{c.Unset("terminal.timout"), "did you mean terminal.timeout?"},
		{c.Append(KeyTimeout, "1"), "not a list"},
		{c.Append(KeyAllowlist, "echo ${HOME}"), "would be expanded"},
		{c.SetCredential("A_TOKEN=x", "y"), "only letters"},
		{c.SetCredential("TERMINAL_ENV", "local"), "not a credential"},
		{c.SetCredential("A_TOKEN", "a\x00b"), "without NUL"},
	} {
		wantError(t, tt.err, tt.cause)
	}
	_, err := os.Stat(m.path("home"))
	equal(t, errors.Is(err, fs.ErrNotExist), true)
}

func TestEditsRefusePins(t *testing.T) {
	for name, edit := range map[string]func(*Config) error{
		"terminal.backend":    func(c *Config) error { return c.Set(KeyBackend, "local") },
		"terminal":            func(c *Config) error { return c.Unset("terminal") },
		"terminal.docker_env": func(c *Config) error { return c.Set("terminal.docker_env", "{}") },
		"model.default":       func(c *Config) error { return c.Set("model.default", "x") },
		"command_allowlist":   func(c *Config) error { return c.Append(KeyAllowlist, "ls") },
		"terminal.timeout":    func(c *Config) error { return c.Unset(KeyTimeout) },
		"A_TOKEN":             func(c *Config) error { return c.SetCredential("A_TOKEN", "x") },
		"TERMINAL_TIMEOUT":    func(c *Config) error { return c.UnsetCredential("TERMINAL_TIMEOUT") },
	} {
		m := newMachine(t, files{
			managedYAML: pinDocker + "  docker_env: {A: b}\nmodel: large\ncommand_allowlist: []",
			managedEnv:  "A_TOKEN=admin\nTERMINAL_TIMEOUT=5",
		})
		file := m.path(managedYAML)
		if name == KeyTimeout || name == strings.ToUpper(name) {
			file = m.path(managedEnv)
		}
		err := edit(m.load())
		equal(t, errors.Is(err, ErrPinned), true)
		equal(t, err.Error(), "Cannot set '"+name+"': it is managed by your administrator ("+file+") and cannot be changed.")
		m.must(m.load().Set("terminal.docker_env.B", "free"))

		m.must(os.RemoveAll(m.path("etc")))
		m.must(edit(m.load()))
	}
}

func TestSetKeepsTheFile(t *testing.T) {
	m := newMachine(t, files{"dotfiles/hermes.yaml": "\ufeff# mine\r\nterminal:\r\n    timeout: 5 # short\r\n\r\nother:   kept\r\n", userEnv: ""})
	m.must(os.Chmod(m.path("dotfiles/hermes.yaml"), 0o664))
	m.must(os.Symlink("../../dotfiles/hermes.yaml", m.path(userYAML)))
	m.must(m.load().Set(KeyTimeout, "9"))

	equal(t, m.text("dotfiles/hermes.yaml"), "# mine\r\nterminal:\r\n    timeout: 9 # short\r\n\r\nother:   kept\r\n")
	_, err := os.Readlink(m.path(userYAML))
	m.must(err)
	equal(t, m.mode(userYAML), 0o664)
	neighbours, err := os.ReadDir(m.path("dotfiles"))
	m.must(err)
	equal(t, len(neighbours), 1)

	m.must(os.Chmod(m.path(userYAML), 0o444))
	wantError(t, m.load().Set(KeyTimeout, "10"), "read-only")
}

func (m *machine) mode(name string) fs.FileMode {
	m.Helper()
	info, err := os.Stat(m.path(name))
	m.must(err)
	return info.Mode().Perm()
}

func TestEditsLeaveBrokenFilesAlone(t *testing.T) {
	m := newMachine(t, nil)
	c := m.load()
	m.write(userYAML, "a: [")
	m.write(userEnv, `A="open`)
	wantError(t, c.Set(KeyTimeout, "1"), m.path(userYAML)+":1")
	wantError(t, c.SetCredential("A_TOKEN", "x"), m.path(userEnv)+":1")
	equal(t, m.text(userYAML)+m.text(userEnv), `a: [A="open`)

	m.makeUnreadable(userEnv)
	wantError(t, c.SetCredential("A_TOKEN", "x"), "cannot change "+m.path(userEnv))
}

func TestCredentialRoundTrip(t *testing.T) {
	const before = "# keys\nOTHER=1\n"
	m := newMachine(t, files{userEnv: before})
	m.must(os.Chmod(m.path(userEnv), 0o644))
	for _, value := range []string{"ab#cd", "https://h.invalid/?OTHER_API_KEY=z", "/a b/c", "${HOME}", "a\r\nb'\"\\"} {
		m.must(m.load().SetCredential("VENDOR_LOGIN", value))
		equal(t, environment(m.load()), map[string]string{"HOME": m.path("home"), "OTHER": "1", "VENDOR_LOGIN": value})
	}
	equal(t, m.mode(userEnv), 0o600)
	m.must(m.load().UnsetCredential("VENDOR_LOGIN"))
	equal(t, m.text(userEnv), before)
}

func TestParallelProcessesLoseNoEdit(t *testing.T) {
	const processes, edits = 4, 10
	if home := os.Getenv("CONFIG_TEST_HOME"); home != "" {
		m := newMachine(t, nil, "HOME="+home)
		for i := range edits {
			// Loading again shows that no half-written file is ever seen.
			m.must(m.load().Append(KeyAllowlist, fmt.Sprint("echo ", os.Getpid(), i)))
		}
		return
	}
	m := newMachine(t, nil)
	results := make(chan error, processes)
	for n := range processes {
		go func() {
			cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), "CONFIG_TEST_HOME="+m.path("home"))
			output, err := cmd.CombinedOutput()
			if err != nil {
				err = fmt.Errorf("process %d: %w\n%s", n, err, output)
			}
			results <- err
		}()
	}
	for range processes {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
	equal(t, len(m.load().Strings(KeyAllowlist)), processes*edits)
}
