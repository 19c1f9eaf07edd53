package config

import (
	"errors"
	"os"
	"testing"
)

// Each text would lose a protection. It goes in a config.yaml, or in a .env.
var dangerousMistakes = []struct {
	isEnv            bool
	text, line, hint string
}{
	{false, "terminal:\n  backnd: jail", ":2", "terminal.backend?"},
	{false, "terminal:\n  backend: local\n  Backend: jail", ":3", "terminal.backend?"},
	{false, "termnal:\n  backend: jail", ":2", "terminal.backend?"},
	{false, "terminal:\n  type: jail", ":2", "terminal.backend?"},
	{false, "terminal:\nbackend: jail", ":2", "indentation"},
	{false, "model:\n  terminal:\n    backend: jail", ":3", "indentation"},
	{false, "mcp_servers:\n  a:\n    terminal:\n      backend: jail", ":4", "indentation"},
	{false, "model:\n  default: x\n# terminal:\n  backend: jail", ":4", "indentation"},
	{false, "env_type: jail", ":1", "terminal.backend?"},
	{false, "TERMINAL_ENV: jail", ":1", "terminal.backend?"},
	{false, "approvals:\ndeny: [reboot]", ":2", "indentation"},
	{false, "approval:\n  deny: [reboot]", ":2", "approvals.deny?"},
	{false, "approvals:\n  dney: [reboot]", ":2", "approvals.deny?"},
	{false, "approvals:\n  deny: [halt]\n  deny_list: [reboot]", ":3", "approvals.deny?"},
	{false, "terminal:\n  deny: [reboot]", ":2", "indentation"},
	{false, "terminal:\n  approvals:\n    deny: '[\"reboot\"]'", ":3", "indentation"},
	{false, "approvals:\n  ask-everywhere: true", ":2", "approvals.ask_everywhere?"},
	{true, "export A=1 TERMINAL_ENV=jail", ":1", "line of its own"},
	{true, "A='1' TERMINAL_ENV=jail", ":1", ""},
	{true, "A=1\nB=2TERMINAL_ENV=jail", ":2", "line of its own"},
	{true, "set TERMINAL_ENV=jail", ":1", ""},
	{true, "TERMINAL_ENV: jail", ":1", ""},
	{true, `$env:TERMINAL_ENV="jail"`, ":1", "TERMINAL_ENV?"},
	{true, "\u200bTERMINAL_ENV=jail", ":1", "TERMINAL_ENV?"},
	{true, "terminal_env=jail", ":1", "TERMINAL_ENV?"},
	{true, "TERMNAL_ENV=jail", ":1", "TERMINAL_ENV?"},
	{true, "TERMINAL_EVN=jail", ":1", "TERMINAL_ENV?"},
	{true, "TERMINAL_BACKEND=jail", ":1", "TERMINAL_ENV?"},
}

func TestMistakesThatLoseAProtectionRefuseCommands(t *testing.T) {
	t.Parallel()
	for _, tt := range dangerousMistakes {
		t.Run(tt.text, func(t *testing.T) {
			file := userYAML
			if tt.isEnv {
				file = userEnv
			}
			m := newMachine(t, files{file: tt.text})
			c := m.load()
			wantError(t, c.Usable("local"), m.path(file)+tt.line, tt.hint)
			wantOne(t, findings(c, Fail), m.path(file)+tt.line)
			m.must(c.Set(KeyTimeout, "5"))

			// Nothing is lost once a stronger layer gives the protection.
			m.write(managedYAML, "terminal: {backend: jail}\napprovals: {deny: [reboot], ask_everywhere: true}")
			m.must(m.load().Usable("jail"))
		})
	}
}

func TestManagedNearMisses(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, file, text string) {
		m := newMachine(t, files{file: text})
		c := m.load()
		m.must(c.Usable("local"))
		wantOne(t, findings(c, Fail), m.path(file))
		wantOne(t, c.Notices(), m.path(file))

		m.write(enforce, "")
		err := m.load().Usable("local")
		wantError(t, err, m.path(file))
		equal(t, errors.Is(err, ErrPinned), true)
	}
	for _, tt := range dangerousMistakes {
		file := managedYAML
		if tt.isEnv {
			file = managedEnv
		}
		t.Run(tt.text, func(t *testing.T) { check(t, file, tt.text) })
	}
	check(t, managedYAML, "terminal: {jail_netwrk: false}")
	check(t, managedYAML, "termnal: {acme_tags: {NAME: x}}")
	check(t, managedYAML, "approvals: {command_allowlist: []}")
	check(t, managedEnv, "TERMINAL_TIMOUT=1")
	check(t, "etc/config.yml", pinDocker)
}

func TestHermesKeysAreNoNearMisses(t *testing.T) {
	t.Parallel()
	const yaml = `
lsp: {enabled: true, wait_timeout: 5}
acp: {backend: stdio, backends: [a]}
tts: {provider: edge}
stt: {local: {model: base}}
web: {backend: firecrawl}
browser: {backend: "off"}
code_execution: {mode: strict, timeout: 300}
auxiliary: {approval: {timeout: 30}, mcp: {timeout: 30}}
security: {approval: {transport: builtin}}
mcp: {auto_reload_on_config_change: true}
mcp_discovery_timeout: 1.5
mcp_servers: {terminal: {command: x, timeout: 5, cwd: /, env: {TERMINAL_ENV: jail}}}
tool_output: {max_lines: 2000, max_line_length: 2000}
approvals: {single_query_mode: deny, denial_breaker_threshold: 3, cron_mode: deny}
plugins: {enabled: [a], auto_apply: false, entries: {a: {backend: jail}}}
gateway: {trust_env: true, api_server: {timeout: 5}}
terminal: {sudo_password: x, docker_env: {A: b}, font_family: serif}
`
	const env = `TERMINAL_SSH_PERSISTENT=true
TERMINAL_MAX_FOREGROUND_TIMEOUT=5
MY_TERMINAL_ENV=jail
URL=https://host/?TERMINAL_ENV=jail
ARGS="-e TERMINAL_ENV=jail"
A=1 # TERMINAL_ENV=jail
`
	m := newMachine(t, files{userYAML: yaml, managedYAML: yaml, userEnv: env, managedEnv: env, enforce: ""})
	c := m.load()
	m.must(c.Usable("local"))
	wantNone(t, c.Warnings())
	wantNone(t, findings(c, Fail))
	wantNone(t, findings(c, Warn), "lsp")
}

func TestMisSavedFilesGiveWhatWasMeant(t *testing.T) {
	t.Parallel()
	const rules = "approvals: {deny: [git push*, halt]}\n"
	for _, contents := range []files{
		{userYAML: rules + "terminal: {env_type: jail}"},
		{managedYAML: rules + "terminal: {env_type: jail}"},
		{userYAML: rules + "terminal: {env_type: local, backend: jail}"},
		{"home/.hermes/config.yml": rules + "terminal: {backend: jail}"},
		{userYAML: "terminal:\n\u00a0 backend: jail\u00a0# x\napprovals:\n\u00a0 deny:\n\u00a0 -\u00a0git\u00a0push*\n  - halt"},
		{userYAML: "terminal: {backend:\u00a0jail}\napprovals: {deny: [git push*,\u00a0'halt']}"},
		{userYAML: "terminal: {backend: jail}\napprovals: {deny: '[\"git push*\", \"halt\"]'}"},
	} {
		m := newMachine(t, contents)
		for range 2 {
			c := m.load()
			m.must(c.Usable("jail"))
			equal(t, c.String(KeyBackend), "jail")
			equal(t, c.Strings(KeyDeny), []string{"git push*", "halt"})
			m.must(c.Set(KeyTimeout, "5")) // which must lose none of it
		}
	}
}

func TestUnicodeSpacesInValuesAreKept(t *testing.T) {
	t.Parallel()
	const text = "prompt: |\n  \u00a0Note:\u00a0a\nterminal:\n  cwd: /at\u202f9\n"
	m := newMachine(t, files{userYAML: text})
	equal(t, m.load().String(KeyCwd), "/at\u202f9")
	wantNone(t, findings(m.load(), Warn))
	m.must(m.load().Set(KeyTimeout, "5"))
	equal(t, m.text(userYAML), text+"  timeout: 5\n")
}

func TestCurlyQuotesAreNoDenyRule(t *testing.T) {
	t.Parallel()
	wantError(t, newMachine(t, files{userYAML: "approvals: {deny: [“halt”]}"}).load().Usable("local"), ":1", "curly quotes")
}

func TestConfigUnderAnotherNameIsNamed(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{"home/.hermes/config.yml": pinDocker})
	c := m.load()
	wantOne(t, c.Warnings(), "config.yml is used", "rename")
	m.write(userYAML, "")
	equal(t, c.Stale(), true)
	wantOne(t, findings(m.load(), Warn), "config.yml is not read")
	m.must(os.Remove(m.path("home/.hermes/config.yml")))
	wantNone(t, findings(m.load(), Warn))
}

func TestQuotedListsAndMaps(t *testing.T) {
	t.Parallel()
	m := newMachine(t, files{userYAML: `command_allowlist: '["rm -rf out"]' # mine
terminal:
  jail_read: "['/a', '/b']"
  acme_tags: '{"A": "007", "B": "${X}"}'
gateway: {media_delivery_allow_dirs: "/c,/d"}
`}, "X=x")
	c := m.load()
	equal(t, c.Strings("terminal.jail_read"), []string{"/a", "/b"})
	equal(t, c.Strings(KeyMediaDirs), []string{"/c", "/d"})
	m.must(c.Append(KeyAllowlist, "ls"))
	m.must(c.Set("terminal.acme_tags.C", "c"))
	c = m.load()
	equal(t, c.Strings(KeyAllowlist), []string{"rm -rf out", "ls"})
	equal[any](t, c.Settings("acme")["acme_tags"], map[string]string{"A": "007", "B": "x", "C": "c"})
	wantOne(t, []string{m.text(userYAML)}, "# mine", "${X}")

	m.write(userYAML, `approvals: {deny: '["open'}`)
	wantError(t, m.load().Usable("local"), "must be a list")
}
