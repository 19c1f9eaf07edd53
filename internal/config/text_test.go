package config

import "testing"

func TestStrayByteInAValueNamesItsLine(t *testing.T) {
	t.Parallel()
	for text, line := range map[string]string{
		"# \xe9\nterminal:\n  cwd: /caf\xe9\n":       ":3",
		"terminal:\n  caf\xe9: 1\n":                  ":2",
		"# \xe9\nnote: |\n  fine\n  caf\xe9\na: b\n": ":4",
	} {
		wantError(t, newMachine(t, files{userYAML: text}).loadError(), "config.yaml"+line, "not UTF-8")
	}

	c := newMachine(t, files{userEnv: "# \xe9\nA=caf\xe9\nB=b\nTERMINAL_ENV=jail\xa0\n"}).load()
	wantOne(t, c.Warnings(), ".env:2", "not UTF-8")
	wantError(t, c.Usable("local"), ".env:4", "not UTF-8")
	_, isSet := environment(c)["A"]
	equal(t, []any{isSet, environment(c)["B"]}, []any{false, "b"})
}

func TestEditsKeepBytesThatWereNotRead(t *testing.T) {
	t.Parallel()
	const yaml, env = "# caf\xe9\nterminal:\n  cwd: /a # \xe9\n  timeout: ", "# caf\xe9\n"
	m := newMachine(t, files{userYAML: yaml + "5\n", userEnv: env})
	m.must(m.load().Set(KeyTimeout, "6"))
	m.must(m.load().SetCredential("A_TOKEN", "x"))
	wantError(t, m.load().Set(KeyCwd, "/b"), "config.yaml:3", "not UTF-8")
	equal(t, m.text(userYAML), yaml+"6\n")
	equal(t, m.text(userEnv), env+"A_TOKEN=x\n")

	const loneSurrogate = "\xff\xfe#\x00\x00\xd8 \x00\n\x00"
	m.write(userYAML, loneSurrogate)
	wantError(t, m.load().Set(KeyTimeout, "6"), "config.yaml:1")
	equal(t, m.text(userYAML), loneSurrogate)
}

func TestKeysOfAnAbsentBackendAreNoTypos(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{
		userYAML: "terminal: {docker_network: false, docker_volumes: [/a:/a], docker_env: {A: b}, ssh_port: 22}",
		userEnv:  `TERMINAL_DOCKER_EXTRA_ARGS=["-e", "DB_PASSWORD=canary"]`,
	})
	c := m.load()
	wantNone(t, c.Warnings())
	wantNone(t, findings(c, Warn), "unknown")
	equal[any](t, shown(c, "terminal.docker_extra_args").Value, []any{"-e", "DB_PASSWORD=" + masked})
	m.must(c.Set("terminal.ssh_port", "2222"))
	equal[any](t, shown(m.load(), "terminal.ssh_port").Value, 2222)

	m.write(userYAML, "terminal: {docker_netwrk: false}")
	wantOne(t, m.load().Warnings(), "did you mean terminal.docker_network?")
}
