package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The oracle is the documented rule at its plainest: go through the layers in
// order and keep the last that says something.
func TestLayersAgainstOracle(t *testing.T) {
	const profileEnv, launch, overlay, profileYAML, call, adminEnv, adminYAML = 0, 1, 2, 3, 4, 5, 6
	keys := []struct {
		leaf, variable, fallback string
		values                   []string
	}{
		{"backend", "TERMINAL_ENV", "local", []string{"local", "docker", "jail"}},
		{"timeout", "TERMINAL_TIMEOUT", "180", []string{"1", "60", "900"}},
		{"cwd", "TERMINAL_CWD", "", []string{"/a", "/b c"}},
		{"jail_network", "TERMINAL_JAIL_NETWORK", "false", []string{"true", "false"}},
	}
	m := newMachine(t, nil)
	home := m.Environ
	sources := []string{
		m.path(userEnv),
		"environment",
		"--overlay",
		m.path(userYAML),
		"call",
		"managed " + m.path(managedEnv),
		"managed " + m.path(managedYAML),
	}

	rapid.Check(t, func(t *rapid.T) {
		type outcome struct {
			value, source string
			pinned        bool
		}
		var lines [7][]string
		var choice Call
		want := map[string]outcome{}
		for _, key := range keys {
			result := outcome{value: key.fallback, source: "default"}
			for layer := range lines {
				isYAML := layer == profileYAML || layer == adminYAML
				if !rapid.Bool().Draw(t, "set") || layer == call && key.leaf == "jail_network" {
					if isYAML && rapid.Bool().Draw(t, "null") {
						lines[layer] = append(lines[layer], "  "+key.leaf+":")
					}
					continue
				}
				value := rapid.SampledFrom(key.values).Draw(t, key.leaf)
				result = outcome{value, sources[layer], layer >= adminEnv}
				switch {
				case isYAML:
					lines[layer] = append(lines[layer], "  "+key.leaf+": "+value)
				case layer == overlay:
					lines[layer] = append(lines[layer], "terminal."+key.leaf+"="+value)
				case layer != call:
					lines[layer] = append(lines[layer], key.variable+"="+value)
				case key.leaf == "backend":
					choice.Backend = value
				case key.leaf == "cwd":
					choice.Cwd = value
				default:
					choice.Timeout, _ = time.ParseDuration(value + "s")
				}
			}
			want[key.leaf] = result
		}
		m.write(userEnv, strings.Join(lines[profileEnv], "\n"))
		m.write(managedEnv, "# policy\n"+strings.Join(lines[adminEnv], "\n"))
		m.write(userYAML, "terminal:\n"+strings.Join(lines[profileYAML], "\n"))
		m.write(managedYAML, "terminal:\n"+strings.Join(lines[adminYAML], "\n"))
		m.Environ, m.Overlay = slices.Concat(home, lines[launch]), lines[overlay]

		c, err := m.load().With(choice)
		refused := want["backend"].pinned && choice.Backend != "" && choice.Backend != want["backend"].value
		equal(t, errors.Is(err, ErrPinned), refused)
		if refused {
			return
		}
		runs := map[string]any{
			"backend": c.String(KeyBackend), "timeout": c.Duration(KeyTimeout).Seconds(),
			"cwd": c.String(KeyCwd), "jail_network": c.Settings("jail")["jail_network"],
		}
		for leaf, want := range want {
			v := shown(c, "terminal."+leaf)
			equal(t, fmt.Sprint(runs[leaf]), want.value)
			equal(t, fmt.Sprint(v.Value), want.value)
			equal(t, v.Pinned, want.pinned)
			equal(t, strings.HasPrefix(v.Origin, want.source), true)
		}
	})
}

func TestExplainListsEveryLayer(t *testing.T) {
	m := newMachine(t, files{
		userEnv: "TERMINAL_TIMEOUT=2", userYAML: "terminal:\n  timeout: 4",
		managedEnv: "TERMINAL_TIMEOUT=6", managedYAML: "terminal: {timeout: 7}",
	}, "TERMINAL_TIMEOUT=3")
	c, err := m.load().With(Call{Timeout: 5 * time.Second})
	m.must(err)
	var got []string
	for _, candidate := range c.Explain(KeyTimeout) {
		got = append(got, fmt.Sprint(candidate.Layer, ", ", strings.ReplaceAll(candidate.Origin, m.root, ""), ", ", candidate.Value, candidate.Won))
	}
	equal(t, got, []string{
		"default, default, 180 false",
		"profile .env, /home/.hermes/.env:1 (TERMINAL_TIMEOUT), 2 false",
		"launch, environment (TERMINAL_TIMEOUT), 3 false",
		"profile config, /home/.hermes/config.yaml:2, 4 false",
		"call, call, 5 false",
		"managed .env, managed /etc/.env:1 (TERMINAL_TIMEOUT), 6 false",
		"managed config, managed /etc/config.yaml:1, 7 true",
	})
	wantOne(t, c.Warnings(), "terminal.timeout from call", m.path(managedYAML)+":1 wins")
}

func TestOverlay(t *testing.T) {
	m := newMachine(t, files{userYAML: "terminal: {timeout: 9}"})
	m.Overlay = []string{"backend=jail", "terminal.acme_tags.a.b=c", `jail_read=["/x"]`, "timeout=5", "ssh_port=2"}
	c := m.load()
	equal(t, c.Strings("terminal.jail_read"), []string{"/x"})
	equal[any](t, c.Settings("acme")["acme_tags"], map[string]string{"a.b": "c"})
	equal(t, len(c.Warnings()), 2)
	wantOne(t, c.Warnings(), "terminal.timeout from --overlay", m.path(userYAML)+":1 wins")
	wantOne(t, c.Warnings(), "ssh_port has no effect")

	c, err := c.With(Call{Backend: "acme"})
	m.must(err)
	wantOne(t, c.Warnings(), "terminal.backend from --overlay", "call wins")

	for pair, cause := range map[string]string{
		"backend": "not key=value", "terminal.bakend=x": "did you mean terminal.backend", "timeout=soon": "whole number",
	} {
		m.Overlay = []string{pair}
		wantError(t, m.loadError(), "--overlay", cause)
	}
}

func TestWith(t *testing.T) {
	m := newMachine(t, nil)
	base := m.load()
	c, err := base.With(Call{Backend: " Jail", Timeout: 1500 * time.Millisecond, Cwd: "."})
	m.must(err)
	for _, c := range []*Config{c, m.reload(c)} {
		equal(t, c.String(KeyBackend), "jail")
		equal(t, c.Duration(KeyTimeout), 1500*time.Millisecond)
		equal(t, c.String(KeyCwd), ".")
	}
	equal(t, base.String(KeyBackend), "local")
	equal(t, base.Duration(KeyTimeout), 3*time.Minute)

	_, err = base.With(Call{Timeout: -1})
	wantError(t, err, "positive")
	m.write(managedYAML, pinDocker)
	_, err = c.Reload(testSchema())
	equal(t, errors.Is(err, ErrPinned), true)
}

func TestValuesAreTyped(t *testing.T) {
	for _, tt := range []struct {
		key, yaml string
		want      any
	}{
		{KeyBackend, `" Docker "`, "docker"},
		{KeyBackend, `""`, "local"},
		{KeyCwd, "auto", ""},
		{KeyCwd, "007", "007"},
		{KeyTimeout, `"60"`, 60},
		{KeyTimeout, "1_000", 1000},
		{KeyTimeout, "${SECONDS}", 7},
		{KeyCwd, "/${env:SECONDS}/${UNSET}/$SECONDS", "/7/${UNSET}/$SECONDS"},
		{KeyApprovalMode, "Smart", "manual"},
		{KeyApprovalMode, "off", "off"},
		{KeyApprovalMode, "false", "off"},
		{KeyAllowFlag, "No", false},
		{KeyDeny, "[1, true]", []string{"1", "true"}},
		{"terminal.acme_cpu", "0.5", 0.5},
	} {
		t.Run(tt.key+"="+tt.yaml, func(t *testing.T) {
			section, leaf, _ := strings.Cut(tt.key, ".")
			m := newMachine(t, files{userYAML: section + ":\n  " + leaf + ": " + tt.yaml}, "SECONDS=7")
			c := m.load()
			m.must(c.Usable("acme"))
			equal(t, shown(c, tt.key).Value, tt.want)
		})
	}
}

func TestWrongValuesRefuseOnlyTheirBackend(t *testing.T) {
	for _, tt := range []struct{ line, cause, breaks string }{
		{"timeout: 3m", "whole number", "all"},
		{"timeout: 0", "from 1 to", "all"},
		{"timeout: 1e30", "from 1 to", "all"},
		{"timeout: {a: 1}", "whole number", "all"},
		{"backend: [docker]", "single value", "all"},
		{"env_passthrough: A,B", "must be a list", "all"},
		{"jail_network: maybe", "true or false", "jail"},
		{"jail_read: [a: b]", "item 1", "jail"},
		{"acme_url: acme.example", "URL", "acme"},
		{"acme_cpu: .nan", "number", "acme"},
		{"acme_tags: [a]", "must be a map", "acme"},
		{"acme_tags: {a: [b]}", "map of strings", "acme"},
		{"container_disk: x", "whole number", "none"},
	} {
		t.Run(tt.line, func(t *testing.T) {
			c := newMachine(t, files{userYAML: "terminal:\n  " + tt.line}).load()
			key, _, _ := strings.Cut("terminal."+tt.line, ":")
			for _, backend := range []string{"local", "jail", "acme"} {
				if err := c.Usable(backend); tt.breaks == "all" || tt.breaks == backend {
					wantError(t, err, "config.yaml:2", key, tt.cause)
				} else if err != nil {
					t.Errorf("%s is refused: %v", backend, err)
				}
			}
			wantOne(t, []string{shown(c, key).Problem}, tt.cause)
			equal(t, len(matching(findings(c, Fail), tt.cause)) == 1, tt.breaks == "all")
			equal(t, len(matching(findings(c, Warn), tt.cause)) == 1, tt.breaks != "all")
		})
	}
}

func TestWrongBackendIsNeverLocal(t *testing.T) {
	for _, contents := range []files{{userYAML: "terminal: {backend: [docker]}"}, {userEnv: `TERMINAL_ENV="docker`}} {
		m := newMachine(t, contents)
		c := m.load()
		equal(t, c.String(KeyBackend), "")
		wantError(t, c.Usable("local"), ":1", KeyBackend)

		m.write(managedYAML, pinDocker)
		m.must(m.load().Usable("docker"))
	}
}

func TestStrongerLayerDecidesTheShape(t *testing.T) {
	const value, section = "model: small", "model: {default: large}"
	equal[any](t, shown(newMachine(t, files{userYAML: value, managedYAML: section}).load(), "model").Value, map[string]any{"default": "large"})
	c := newMachine(t, files{userYAML: section, managedYAML: value}).load()
	equal[any](t, shown(c, "model").Value, "small")
	equal(t, c.Explain("model.default"), nil)
}

func TestSchema(t *testing.T) {
	m := newMachine(t, files{userYAML: "terminal: {container_memory: lots}\ngateway: {strict: false}"},
		"HERMES_MEDIA_DELIVERY_STRICT=on", "HERMES_MEDIA_ALLOW_DIRS=/a, /b")
	memory := func(backend string, fallback any) Key {
		return Key{Name: "terminal.container_memory", Type: Int, Default: fallback, Backend: backend}
	}
	c, err := Load(m.Source, Schema{Keys: []Key{
		memory("a", 512), memory("b", 512.0),
		{Name: "terminal.a_ports", Type: List, Default: []any{80, "443"}, Backend: "a"},
	}})
	m.must(err)
	wantError(t, c.Usable("a"), "container_memory")
	wantError(t, c.Usable("b"), "container_memory")
	m.must(c.Usable("local"))
	equal(t, c.Settings("a"), map[string]any{"a_ports": []string{"80", "443"}})
	equal(t, c.Bool("gateway.strict"), true)
	equal(t, c.Strings(KeyMediaDirs), []string{"/a", "/b"})
	equal(t, shown(c, KeyContainerMemory).NotApplied, false)
	equal(t, shown(m.load(), KeyContainerMemory).NotApplied, true)

	for cause, keys := range map[string][]Key{
		"declared differently":      {memory("a", 1), memory("b", 2)},
		"already declared":          {{Name: KeyTimeout, Type: Int, Default: 180, Backend: "a"}},
		"TERMINAL_ENV already sets": {{Name: "terminal.env", Type: String, Backend: "a"}},
		"default must be a whole":   {memory("a", "much")},
		"unknown type":              {{Name: "terminal.a_x", Type: "set", Default: 1, Backend: "a"}},
	} {
		_, err := Load(m.Source, Schema{Keys: keys})
		wantError(t, err, cause)
	}
}
