package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func TestProfileDir(t *testing.T) {
	for _, tt := range []struct{ environ, profile, want, cause string }{
		{"HOME=/u", "", "/u/.hermes", ""},
		{"HOME=/u HERMES_HOME=", "default", "/u/.hermes", ""},
		{"HOME=/u HERMES_HOME=/x HERMES_HOME=/h/", "work-2", "/h/profiles/work-2", ""},
		{"HOME=/u HERMES_HOME=~/h", "", "/u/h", ""},
		{"HERMES_HOME=h", "", "/launch/h", ""},
		{"", "", "", "set HOME"},
		{"HERMES_HOME=~/h", "", "", "set HOME"},
		{"HOME=/u", "../x", "", "bad profile name"},
		{"HOME=/u", "a/../b", "", "bad profile name"},
		{"HOME=/u", "Work", "", "bad profile name"},
	} {
		dir, err := ProfileDir(Source{Environ: strings.Fields(tt.environ), Dir: "/launch", Profile: tt.profile})
		equal(t, dir, tt.want)
		if tt.cause != "" {
			wantError(t, err, tt.cause)
		}
	}
}

func TestNamedProfile(t *testing.T) {
	m := newMachine(t, files{userYAML: pinDocker, "home/.hermes/profiles/work/config.yaml": "terminal: {timeout: 5}"})
	m.Profile = "work"
	c := m.load()
	equal(t, c.Profile(), m.path("home/.hermes/profiles/work"))
	equal(t, c.UserHome(), m.path("home"))
	equal(t, c.Int(KeyTimeout), 5)
	equal(t, c.String(KeyBackend), "local")
	wantNone(t, c.Warnings())

	m.Profile = "works"
	wantOne(t, m.load().Warnings(), `"works"`, "check the name")
}

func TestMalformedProfile(t *testing.T) {
	for text, message := range map[string]string{
		"a: 1\nterminal: {backend: docker\n":                    ":2: did not find expected ',' or '}'",
		"a: 1\nterminal:\n  backend: docker\n  cwd: /\n x: 1\n": ":5: did not find expected key",
		"terminal:\n\tbackend: docker\n":                        ":2: indented with a tab",
		"a: 1\nb: 2\napprovals:\n  deny:\n  - *rm\nc: 3\n":      ":5: an alias with no anchor",
		"a: 1\nb: \x01\n":                                       ":2: control characters",
		"a: 1\nb\x00:\x00":                                      ":2: a NUL byte",
		"approvals:\n  deny: [!rm ]\n":                          `:2: a value that starts with "!"`,
		"- terminal\n":                                          `:1: expected "key: value"`,
		"\nterminal: docker\n":                                  ":2: terminal must hold",
		"terminal:\n  backend:docker\n":                         ":1: terminal must hold",
		"terminal: {backend: jail}\nterminal: {timeout: 1}\n":   `:2: "terminal" is already on line 1`,
		"terminal:\n  cwd: /a\n  cwd: /b\n":                     `:3: "cwd" is already on line 2`,
		"a: 1\n---\nterminal: {backend: jail}\n":                ":3: a second document",
		"#" + strings.Repeat("x", 1<<20):                        ": larger than the limit",
	} {
		m := newMachine(t, files{userYAML: text})
		wantError(t, m.loadError(), m.path(userYAML)+message)
	}
}

func TestHarmlessProfiles(t *testing.T) {
	for _, text := range []string{
		"", "# nothing yet", "---\n", "terminal:\n", "{}", "a: 1\n---\n", "display: 1\ndisplay: 2\n",
		"#" + strings.Repeat("x", 1<<20-1),
	} {
		c := newMachine(t, files{userYAML: text}).load()
		equal(t, c.String(KeyBackend), "local")
		wantNone(t, c.Warnings())
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	inUTF16 := func(order binary.AppendByteOrder) func(string) string {
		return func(text string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
				data = order.AppendUint16(data, unit)
			}
			return string(data)
		}
	}
	variants := map[string]func(string) string{
		"clean":                   strings.Clone,
		"byte-order mark":         func(text string) string { return "\ufeff" + text },
		"CRLF":                    strings.NewReplacer("\n", "\r\n").Replace,
		"CR":                      strings.NewReplacer("\n", "\r").Replace,
		"blank lines":             strings.NewReplacer("\n", "  \n\n").Replace,
		"no last newline":         strings.TrimSpace,
		"stray bytes in comments": func(text string) string { return "# \xe9\n" + strings.ReplaceAll(text, "\n", " # caf\xe9\n") },
		"joined files":            strings.NewReplacer("\n", "\n\ufeff").Replace,
		"capital values":          strings.NewReplacer("jail\n", "JAIL\n", "true", "TRUE").Replace,
		"no-break spaces":         strings.NewReplacer(" ", "\u00a0").Replace,
		"other blanks":            strings.NewReplacer("  ", "\u200b\u2003\u3000", ": ", ":\u202f").Replace,
		"UTF-16LE":                inUTF16(binary.LittleEndian),
		"UTF-16BE":                inUTF16(binary.BigEndian),
	}
	const yaml = "terminal:\n  backend: jail\n  cwd: /café\n  jail_network: true\n"
	const env = "TERMINAL_ENV=jail\nTERMINAL_CWD=/café\nTERMINAL_JAIL_NETWORK=true\n"
	for variant, save := range variants {
		for name, text := range (files{userYAML: yaml, managedYAML: yaml, userEnv: env, managedEnv: env}) {
			t.Run(variant+" "+name, func(t *testing.T) {
				m := newMachine(t, files{name: save(text)})
				c := m.load()
				equal(t, []any{c.String(KeyBackend), c.String(KeyCwd), c.Bool("terminal.jail_network")}, []any{"jail", "/café", true})
				wantNone(t, c.Warnings())
				equal(t, m.text(name), save(text))
			})
		}
	}
}

func TestSlipsAreNamedOnEveryRun(t *testing.T) {
	for _, tt := range []struct{ file, text, hint string }{
		{managedYAML, "terminal: {sandboxed: true}", "is not applied"},
		{managedYAML, "terminal: {font_famly: serif}", "did you mean terminal.font_family?"},
		{userYAML, "termnal: {sandboxed: true}", "did you mean terminal?"},
		{userYAML, "Terminal: {TIMEOUT: 5}", "did you mean terminal.timeout?"},
		{userYAML, "terminal:\njail_read: [/a]", "did you mean terminal.jail_read?"},
		{userYAML, "terminal: {backnd: local}", "did you mean terminal.backend?"},
		{userYAML, "terminal: {backend: local, env_type: jail}", "env_type is not used"},
		{userYAML, "approvals: {command_allowlist: [ls]}", "did you mean command_allowlist?"},
		{userYAML, "terminal: {cwd: ~}", `write "~"`},
		{userYAML, "terminal.cwd: /a\nterminal: {cwd: /b}", "also set on line 1"},
		{userEnv, "TERMINAL_TIMOUT=1", "did you mean TERMINAL_TIMEOUT?"},
		{userEnv, "A=1 TERMINAL_TIMEOUT=1", "a line of its own"},
	} {
		m := newMachine(t, files{tt.file: tt.text}, "TERMINAL_EMULATOR=xterm")
		c := m.load()
		m.must(c.Usable("local"))
		equal(t, len(c.Warnings()), 1)
		wantOne(t, c.Warnings(), m.path(tt.file)+":", tt.hint)
		wantOne(t, findings(c, Warn), m.path(tt.file)+":", tt.hint)
	}
}

func TestStale(t *testing.T) {
	m := newMachine(t, nil)
	c := m.load()
	step := func(change func()) {
		t.Helper()
		equal(t, c.Stale(), false)
		change()
		equal(t, c.Stale(), true)
		c = m.reload(c)
	}
	step(func() { m.write(managedYAML, pinDocker) })
	step(func() { m.write(enforce, "") })
	step(func() { m.write(managedEnv, "A=1") })
	step(func() { m.write(projectEnv, "A=1") })
	step(func() { m.write(userEnv, "") })
	step(func() { m.makeUnreadable(userEnv) })
	step(func() { m.must(os.Remove(m.path(userEnv))) })
	for _, text := range []string{"a: 1", "a: 2"} { // the same size, inode and time
		step(func() {
			m.must(os.WriteFile(m.path(userYAML), []byte(text), 0o600))
			m.must(os.Chtimes(m.path(userYAML), time.Unix(1, 0), time.Unix(1, 0)))
		})
	}
}

// usualMachine has a commented profile of 200 keys, 20 secrets and a policy.
func usualMachine(t testing.TB) *machine {
	yaml, env := "terminal:\n  backend: jail\n  jail_read: [/opt]\n  docker_image: debian\n", ""
	var environ []string
	for i := range 20 {
		yaml += fmt.Sprintf("\n# What this section is for.\nsection%d:\n", i)
		for j := range 10 {
			yaml += fmt.Sprintf("  option_%d: some value # and what it means\n", j)
		}
		env += fmt.Sprintf("SERVICE%d_API_KEY=0123456789abcdef\n", i)
		environ = append(environ, fmt.Sprintf("A%d=1", i), fmt.Sprintf("B%d=2", i))
	}
	return newMachine(t, files{userYAML: yaml, userEnv: env, managedYAML: "approvals: {deny: [reboot]}", projectEnv: "PORT=80"}, environ...)
}

func BenchmarkLoad(b *testing.B) {
	m := usualMachine(b)
	for b.Loop() {
		m.load()
	}
}

func BenchmarkLoadWithoutFiles(b *testing.B) {
	m := newMachine(b, nil)
	for b.Loop() {
		m.load()
	}
}

func BenchmarkStale(b *testing.B) {
	c := usualMachine(b).load()
	for b.Loop() {
		c.Stale()
	}
}

func BenchmarkWith(b *testing.B) {
	c := usualMachine(b).load()
	for b.Loop() {
		if _, err := c.With(Call{Backend: "local", Timeout: time.Second, Cwd: "/"}); err != nil {
			b.Fatal(err)
		}
	}
}
