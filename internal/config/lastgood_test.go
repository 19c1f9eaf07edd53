package config

import (
	"os"
	"path/filepath"
	"testing"
)

const (
	copies = "home/.hermes/hermbox/managed"
	broken = "terminal: {backend: docker"
)

func (m *machine) storedCopy() string {
	m.Helper()
	found, _ := filepath.Glob(m.path(copies + "/*"))
	if len(found) != 1 {
		m.Fatalf("the copies are %q, want one", found)
	}
	return copies + "/" + filepath.Base(found[0])
}

func TestLastGoodPolicyServesEveryProfile(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{managedYAML: pinDocker, "other/config.yaml": broken})
	m.Profile = "first"
	m.load()
	m.write(managedYAML, broken)
	for _, m.Profile = range []string{"second", ""} {
		equal(t, m.load().String(KeyBackend), "docker")
	}
	m.Environ = append(m.Environ, "HERMES_HOME="+m.path("home/.hermes/profiles/third"))
	equal(t, m.load().String(KeyBackend), "docker")

	m.Environ = append(m.Environ, "HERMES_MANAGED_DIR="+m.path("other"))
	equal(t, m.load().String(KeyBackend), "local")
}

func TestLastGoodPolicyIsPrivateAndWrittenOnlyOnChange(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{managedYAML: pinDocker})
	resident := m.load()
	equal(t, m.mode(m.storedCopy()), 0o600)
	link := m.path("link") // keeps the inode from being used again
	m.must(os.Link(m.path(m.storedCopy()), link))
	isSame := func() bool {
		before, _ := os.Stat(link)
		now, _ := os.Stat(m.path(m.storedCopy()))
		return os.SameFile(before, now)
	}
	m.load()
	equal(t, isSame(), true)
	m.write(managedYAML, "terminal: {backend: jail}")
	m.load()
	equal(t, isSame(), false)

	m.write(managedYAML, broken)
	equal(t, m.reload(resident).String(KeyBackend), "jail")
}

func TestLiftingAPolicyDropsItsCopy(t *testing.T) {
	t.Parallel()
	for _, lift := range []func(*machine){
		func(m *machine) { m.must(os.Remove(m.path(managedYAML))) },
		func(m *machine) { m.must(os.RemoveAll(m.path("etc"))) },
		func(m *machine) { m.write(managedYAML, "# none") },
	} {
		m := newMachine(t, files{managedYAML: pinDocker})
		m.load()
		lift(m)
		wantNone(t, m.load().Notices())
		m.write(managedYAML, broken)
		equal(t, m.load().String(KeyBackend), "local")
	}
}

func TestFlawedPolicyDoesNotReplaceTheLastGoodOne(t *testing.T) {
	t.Parallel()
	for text, notice := range map[string]string{
		"":                           "has become empty",
		"terminal: {backnd: docker}": "last good policy's pins stay",
		"terminal: {timeout: soon}":  "",
	} {
		m := newMachine(t, files{managedYAML: pinDocker})
		m.load()
		m.write(managedYAML, text)
		if c := m.load(); notice == "" {
			wantError(t, c.Usable("local"), "terminal.timeout")
		} else {
			equal(t, c.String(KeyBackend), "docker")
			equal(t, c.Pinned(KeyBackend), true)
			wantOne(t, c.Notices(), notice)
		}
		m.write(managedYAML, broken)
		equal(t, m.load().String(KeyBackend), "docker")

		equal(t, newMachine(t, files{managedYAML: text}).load().String(KeyBackend), "local")
	}
}

func TestEmptiedPolicyStopsNoFleet(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{managedEnv: "TERMINAL_ENV=docker", enforce: ""})
	m.load()
	m.write(managedEnv, "\n")
	m.must(m.load().Usable("docker"))
	equal(t, m.load().String(KeyBackend), "docker")
}

func TestNoFaultOfTheCopyBlocks(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{managedYAML: pinDocker})
	m.load()
	stored := m.storedCopy()
	m.write(stored, "{")
	wantNone(t, findings(m.load(), Warn), "cannot be updated")
	wantOne(t, []string{m.text(stored)}, "docker")

	const later = `{"format": 2}`
	m.write(stored, later)
	wantOne(t, findings(m.load(), Warn), "cannot be updated", "later hermbox")
	equal(t, m.text(stored), later)

	m.write(copies, "not a directory")
	resident := m.load()
	m.must(resident.Usable("docker"))
	wantNone(t, resident.Warnings())
	wantOne(t, findings(resident, Warn), "cannot be updated")
	m.write(managedYAML, broken)
	equal(t, m.reload(resident).String(KeyBackend), "docker")
}
