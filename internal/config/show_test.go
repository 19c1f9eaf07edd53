package config

import (
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestHermesKeysAreShownButNotApplied(t *testing.T) {
	m := newMachine(t, files{
		userYAML: `model: {default: large, max_tokens: 100, limits: {gpt-4.1: .inf}}
terminal: {docker_image: debian, container_disk: "60"}
gateway: {port: 80}`,
		managedYAML: "plugins: {allow: [acme]}",
	})
	c := m.load()
	equal(t, shown(c, "model"), Value{
		Key: "model", Origin: m.path(userYAML), NotApplied: true,
		Value: map[string]any{"default": "large", "max_tokens": 100, "limits": map[string]any{"gpt-4.1": ".inf"}},
	})
	equal[any](t, shown(c, "model.limits.gpt-4").Value, map[string]any{"1": ".inf"})
	equal(t, shown(c, "terminal.container_disk"), Value{Key: "terminal.container_disk", Value: 60, Origin: m.path(userYAML) + ":2", NotApplied: true})
	equal(t, shown(c, "terminal.home_mode"), Value{Key: "terminal.home_mode", Value: "auto", Origin: "default", NotApplied: true})
	equal(t, shown(c, "terminal").NotApplied, false)
	equal(t, shown(c, "plugins").Pinned, true)
	_, found := c.Get("terminal.back")
	equal(t, found, false)

	var listed []string
	for _, v := range c.All() {
		listed = append(listed, v.Key)
	}
	wantOne(t, listed, "terminal.docker_image")
	wantOne(t, listed, "terminal.jail_read")
	wantNone(t, listed, "terminal.ssh_port")

	wantNone(t, c.Warnings())
	wantOne(t, findings(c, Warn), "set, but not applied by hermbox: gateway.port, terminal.container_disk, terminal.docker_image")
	wantOne(t, findings(c, Warn), "pinned, but not applied by hermbox: plugins.allow")
}

func TestSecretsAreMaskedEverywhere(t *testing.T) {
	m := newMachine(t, files{
		userEnv: "MY_TOKEN=canary-12345\nVENDOR_LOGIN=canary-67890\nTERMINAL_SSH_KEY=/keys/id_ed25519",
		userYAML: `model: {api_key: canary, apiKey: canary, password: 31337, base_url: "https://me:canary@host/v1"}
providers: [{name: visible, key: canary, headers: {Authorization: Bearer canary, X-Api-Key: canary}}]
servers: {args: [--token, canary, "https://host/?a=1&api_key=canary"], credentials: {user: canary}}
terminal:
  cwd: /${MY_TOKEN}/${VENDOR_LOGIN}
  timeout: ${MY_TOKEN}
  docker_extra_args: [-e, DB_PASSWORD=canary]
  acme_tags: {DEPLOY_TOKEN: canary}`,
	})
	c := m.load()
	everything := []any{c.All(), c.Findings(), c.Warnings(), c.Usable("acme").Error()}
	for _, section := range []string{"model", "providers", "servers", "terminal"} {
		everything = append(everything, shown(c, section), c.Explain(section))
	}
	data, err := json.Marshal(everything)
	m.must(err)
	wantNone(t, []string{string(data)}, "canary")
	wantNone(t, []string{string(data)}, ":31337")
	wantOne(t, []string{string(data)}, "visible", "https://me:***@host/v1", "DB_PASSWORD=***", "/keys/id_ed25519")

	equal(t, c.String(KeyCwd), "/canary-12345/canary-67890")
	equal[any](t, c.Settings("acme")["acme_tags"], map[string]string{"DEPLOY_TOKEN": "canary"})
}

func TestCallersCannotChangeAConfig(t *testing.T) {
	const key = "terminal.jail_read"
	c := newMachine(t, files{userYAML: "terminal: {jail_read: [/a]}"}).load()
	c.Strings(key)[0] = "/"
	c.Settings("jail")["jail_read"].([]string)[0] = "/"
	shown(c, key).Value.([]string)[0] = "/"
	c.Explain(key)[1].Value.([]string)[0] = "/"
	c.Settings("acme")["acme_tags"].(map[string]string)["A"] = "b"
	equal(t, c.Strings(key), []string{"/a"})
	equal[any](t, c.Settings("acme")["acme_tags"], map[string]string{})
}

func TestAnyKeysCanBeShown(t *testing.T) {
	m := newMachine(t, nil)
	name := rapid.SampledFrom([]string{"", ".", "a", "a.", ".a", "a.b", "terminal", "terminal.acme_tags", "acme_tags", "backend"})
	document := rapid.Custom(func(t *rapid.T) string {
		text := rapid.SampledFrom([]string{"1", "[]", "{}", "null"}).Draw(t, "value")
		for _, key := range rapid.SliceOfN(name, 1, 4).Draw(t, "path") {
			text = fmt.Sprintf("{%q: %s}", key, text)
		}
		return text
	})
	rapid.Check(t, func(t *rapid.T) {
		m.write(userYAML, document.Draw(t, "profile"))
		m.write(managedYAML, document.Draw(t, "policy"))
		c, err := Load(m.Source, testSchema())
		if err != nil {
			wantError(t, err, "terminal must hold")
			return
		}
		for _, v := range c.All() {
			equal(t, shown(c, v.Key), v)
			for i, r := range v.Key {
				if r == '.' {
					equal(t, shown(c, v.Key[:i]).Key, v.Key[:i])
				}
			}
		}
	})
}

func TestOnlySecretsAreMasked(t *testing.T) {
	c := newMachine(t, files{userYAML: `dashboard: {basic_auth: {password_hash: x}}
voice: {record_key: ctrl+b, api_key: k3Vq9xT2mW7z}
model: {api_key: not-needed}`}).load()
	equal[any](t, shown(c, "dashboard.basic_auth.password_hash").Value, "***")
	equal[any](t, shown(c, "voice").Value, map[string]any{"record_key": "ctrl+b", "api_key": "***"})
	equal(t, c.Secrets(), []string{"k3Vq9xT2mW7z"})
}
