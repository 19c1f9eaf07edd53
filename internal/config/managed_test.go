package config

import (
	"os"
	"testing"
)

func TestOnlyNamedLeavesArePinned(t *testing.T) {
	m := newMachine(t, files{
		userYAML: "terminal: {timeout: 5, docker_image: mine, jail_read: [/a], acme_tags: {A: user, B: user}}",
		userEnv:  `TERMINAL_ACME_TAGS='{"C": "env"}'`,
		managedYAML: `terminal: {timeout: null, docker_image: ~, jail_read: [], docker_env: {}, acme_tags: {A: admin, B: null}}
model: {default: large}
approvals:`,
		managedEnv: "TERMINAL_ENV=jail\nREGION=eu",
	})
	c := m.load()
	equal(t, c.Managed(), Managed{
		Dir:       m.path("etc"),
		Files:     []string{m.path(managedYAML), m.path(managedEnv)},
		Keys:      []string{"model.default", "terminal.acme_tags.A", "terminal.backend", "terminal.jail_read"},
		Variables: []string{"REGION", "TERMINAL_ENV"},
	})
	equal(t, c.Int(KeyTimeout), 5)
	equal(t, c.String("terminal.docker_image"), "mine")
	equal(t, c.Strings("terminal.jail_read"), []string{})
	equal[any](t, c.Settings("acme")["acme_tags"], map[string]string{"A": "admin", "B": "user", "C": "env"})
	equal[any](t, shown(c, "terminal.acme_tags").Value, map[string]any{"A": "admin", "B": "user", "C": "env"})
	wantOne(t, findings(c, OK), m.path("etc"), "4 pinned keys, 2 pinned variables")
	wantOne(t, findings(c, Warn), "docker_env is empty, so it pins nothing")
	wantNone(t, c.Warnings())
}

func TestNoShapeOfProfileRemovesAPin(t *testing.T) {
	for _, text := range []string{
		"terminal.backend: local", "terminal.backend.x: 1", "terminal: {backend: {x: 1}}", "terminal: null",
		"terminal.acme_tags.A: user", "terminal.acme_tags.A: {x: 1}", "terminal: {acme_tags: 5}", "terminal: {acme_tags: {A.x: 1}}",
		"x: &x {backend: local}\nterminal: {<<: *x}",
	} {
		m := newMachine(t, files{userYAML: text, managedYAML: pinDocker + "  acme_tags: {A: admin}"})
		c := m.load()
		equal(t, c.String(KeyBackend), "docker")
		equal(t, c.String("terminal.acme_tags.A"), "admin")
		equal(t, c.Managed().Keys, []string{"terminal.acme_tags.A", KeyBackend})
	}
}

func TestManagedDenyListsAdd(t *testing.T) {
	m := newMachine(t, files{
		userYAML:    "approvals: {deny: [a, b]}\nplugins: {deny_capabilities: [http]}\ncommand_allowlist: [a]",
		managedYAML: "approvals: {deny: [b, c]}\nplugins: {deny_capabilities: []}\ncommand_allowlist: [c]",
	})
	c, err := Load(m.Source, Schema{Keys: []Key{{Name: keyDenyCapabilities, Type: List}}})
	m.must(err)
	equal(t, c.Strings(KeyDeny), []string{"a", "b", "c"})
	equal[any](t, shown(c, KeyDeny).Value, []string{"a", "b", "c"})
	equal(t, c.Strings(keyDenyCapabilities), []string{"http"})
	equal(t, c.Strings(KeyAllowlist), []string{"c"})
}

func TestUsersCannotSteerManagedExpansion(t *testing.T) {
	m := newMachine(t, files{managedYAML: "terminal: {cwd: '${DIR}'}", userEnv: "DIR=/profile"}, "DIR=/launch")
	equal(t, m.load().String(KeyCwd), "${DIR}")
	wantOne(t, findings(m.load(), Warn), "terminal.cwd", "taken literally")

	m.write(managedEnv, "BASE=/admin\nDIR=${BASE}${DIR:-}")
	equal(t, m.load().String(KeyCwd), "/admin")
}

func TestMalformedManagedFile(t *testing.T) {
	for _, tt := range []struct{ file, good, bad, message string }{
		{managedYAML, pinDocker, "\nterminal: {backend: docker", ":2: did not find"},
		{managedYAML, pinDocker, "terminal: docker", ":1: terminal must hold"},
		{managedYAML, pinDocker, "", ": "},
		{managedEnv, "TERMINAL_ENV=docker", "A=1\nTERMINAL_ENV='docker", ":2: the quote is never closed"},
		{managedEnv, "TERMINAL_ENV=docker", "TERMINAL_ENV=${HOME}", `:1: "TERMINAL_ENV" refers to`},
		{managedEnv, "TERMINAL_ENV=docker", "", ": "},
	} {
		t.Run(tt.file+tt.message, func(t *testing.T) {
			m := newMachine(t, files{tt.file: tt.good})
			resident := m.load()
			if m.write(tt.file, tt.bad); tt.bad == "" {
				m.makeUnreadable(tt.file)
			}
			message := m.path(tt.file) + tt.message

			fresh := m.load()
			equal(t, fresh.String(KeyBackend), "docker")
			m.must(fresh.Usable("docker"))
			wantOne(t, fresh.Notices(), message, "last good copy")
			wantOne(t, findings(fresh, Fail), message)

			m.must(os.RemoveAll(m.path(copies)))
			fresh = m.load()
			equal(t, fresh.String(KeyBackend), "local")
			m.must(fresh.Usable("local"))
			wantOne(t, fresh.Notices(), message, "NOT in force")
			wantOne(t, findings(fresh, Fail), message)

			resident = m.reload(m.reload(resident))
			equal(t, resident.String(KeyBackend), "docker")
			m.must(resident.Usable("docker"))
			wantOne(t, resident.Warnings(), message, "last good copy")

			m.write(enforce, "")
			wantError(t, m.load().Usable("local"), message)
			wantError(t, m.reload(resident).Usable("docker"), message)

			m.write(tt.file, tt.good)
			m.must(m.reload(resident).Usable("docker"))
			wantNone(t, m.reload(resident).Warnings())

			m.must(os.Remove(m.path(tt.file)))
			equal(t, m.reload(resident).String(KeyBackend), "local")
		})
	}
}

func TestManagedDirectory(t *testing.T) {
	m := newMachine(t, files{managedYAML: pinDocker, "other/config.yaml": "terminal: {backend: jail}"})
	override := "HERMES_MANAGED_DIR=" + m.path("other")
	m.write(userEnv, override)
	m.write(projectEnv, override)
	equal(t, m.load().String(KeyBackend), "docker")

	m.Environ = append(m.Environ, override)
	equal(t, m.load().String(KeyBackend), "jail")

	m.Environ = append(m.Environ, "HERMES_MANAGED_DIR=missing")
	equal(t, m.load().Managed().Dir, "")
	wantOne(t, m.load().Warnings(), m.path("project/missing"), "not a directory")

	m.write(enforce, "")
	m.Environ = append(m.Environ, override)
	equal(t, m.load().String(KeyBackend), "docker")
	equal(t, m.load().Managed().Enforce, true)
	wantOne(t, m.load().Warnings(), "HERMES_MANAGED_DIR is ignored")
}

func TestUnsearchableManagedDirectoryCountsAsEnforced(t *testing.T) {
	m := newMachine(t, nil)
	m.must(m.load().Usable("local"))
	m.must(os.Symlink(m.path("etc"), m.path("etc")))
	wantError(t, m.load().Usable("local"), "enforced policy cannot be read")
}

func TestAPolicyWithoutEnforceIsAWarning(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{managedYAML: pinDocker})
	wantOne(t, findings(m.load(), Warn), "not enforced", "create "+m.path(enforce))
	m.write(enforce, "")
	wantNone(t, findings(m.load(), Warn), "not enforced")
}

func TestOtherFindings(t *testing.T) {
	m := newMachine(t, files{
		userYAML: "terminal: {backend: jail, acme_old: 1}", userEnv: "A_TOKEN=x\nTERMINAL_SCRATCH_DIR=/x",
		"home/.hermes/active_profile": "work\n", enforce: "",
	}, "TERMINAL_ENV=docker")
	wantNone(t, findings(m.load(), Warn), "chmod 600")
	m.must(os.Chmod(m.path(userEnv), 0o644))
	m.must(os.Chmod(m.path("etc"), 0o777))
	c := m.load()
	for _, detail := range []string{
		"chmod 600", "writable by ordinary users", "holds no policy", `active profile is "work"`,
		`unknown key "terminal.acme_old"`, "TERMINAL_SCRATCH_DIR", "environment (TERMINAL_ENV) is not used",
	} {
		wantOne(t, findings(c, Warn), detail)
	}
	wantNone(t, c.Warnings())
	wantNone(t, findings(newMachine(t, nil).load(), Warn))
}
