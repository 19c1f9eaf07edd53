package agents

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

const acmeDescription = `
acme:
  models:
    main: {url: "https://model.example", url_variable: ACME_URL, keys: [ACME_KEY]}
  hosts: [login.example]
  pass: [ACME_MODEL]
  env: {ACME_QUIET: "1"}
  start: set -- "$@" last
`

// acmeProgram asks its model which key came, and then tries another host.
const acmeProgram = `#!/bin/sh
echo "arguments: $*; variables: $ACME_MODEL $ACME_QUIET; key: ${ACME_KEY:-none}."
curl -sS -H "X-Api-Key: $ACME_KEY" "${ACME_URL:-https://model.example}"
curl -sS -H "X-Api-Key: $ACME_KEY" https://login.example http://model.example
exit 0
`

var sayKey = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	scheme, key := "http", "another key"
	if r.TLS != nil {
		scheme = "https"
	}
	if r.Header.Get("X-Api-Key") == realKey {
		key = "the key, " + realKey
	}
	fmt.Fprintf(w, "%s://%s got %s\n", scheme, r.Host, key)
})

// withAcme is for a user who has described an agent of their own, which a version manager has installed.
func withAcme(t *testing.T, test func(*testing.T, *user)) {
	asUser(t, func(t *testing.T, u *user) {
		u.net.Name(testnet.Public, "model.example", "login.example", "proxy.example")
		u.net.ServeWeb(t, sayKey)
		u.Write(u.Profile+"/agents.yaml", acmeDescription)
		u.writeProgram(u.Home+"/.nvm/versions/node/v24.0.0/bin/acme", acmeProgram)
		u.set("ACME_KEY="+realKey, "ACME_MODEL=large")
		test(t, u)
	})
}

func (u *user) writeProgram(path, text string) {
	u.Write(path, text)
	if err := os.Chmod(path, 0o755); err != nil {
		u.t.Fatal(err)
	}
}

// runsAcme checks what a run prints, which never has the real key.
func (u *user) runsAcme(want ...string) string {
	u.t.Helper()
	said, _ := u.try("hermbox", "run", "acme", "--help", "a b") // what it says shows a failure
	wantAll(u.t, "the run", said, want...)
	wantNone(u.t, "the run", said, realKey, "REDACTED")
	return said
}

func TestADescribedAgentGetsItsModel(t *testing.T) {
	withAcme(t, func(t *testing.T, u *user) {
		u.Write(u.Project+"/agents.yaml", "acme: {program: 'false'}")
		u.Write(u.Project+"/.env", "ACME_URL=https://proxy.example\n")
		u.Configure("terminal: {env_passthrough: [ACME_KEY]}")
		u.runsAcme("arguments: --help a b last; variables: large 1; key: sk-ant-api03-",
			"https://model.example got the key", "https://login.example got another key")
		wantAll(t, "a shell in its jail", u.succeeds("hermbox", "run", "--agent", "acme", "--", "env"), "ACME_QUIET=1")
		wantNone(t, "the project's jail", u.succeeds("hermbox", "run", "env"), "ACME_QUIET")
		if said, err := u.try("hermbox", "run", "--", "acme"); err == nil {
			t.Errorf("after --, the name is still an agent's: %s", said)
		}

		// Plain HTTP carries the key only if the model's own URL asks for it.
		u.Configure("terminal: {network_allow: [model.example]}")
		u.runsAcme("https://model.example got the key", "http://model.example got another key")
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		go http.Serve(listener, sayKey) //nolint:errcheck // it ends when it is closed
		port := fmt.Sprint(":", listener.Addr().(*net.TCPAddr).Port)
		for _, url := range []string{"https://proxy.example", "http://localhost" + port, "http://127.0.0.1" + port} {
			u.set("ACME_URL=" + url + "/v1")
			u.runsAcme(url+" got the key", "http://model.example got another key")
		}
		wantAll(t, "a plain request for another host", u.succeeds("hermbox", "run", "--agent", "acme", "--",
			"curl", "-sS", "-H", "Host: login.example", "http://127.0.0.1"+port), "hermbox refused this request")
		u.set("ACME_URL=proxy.example")
		u.runsAcme("ACME_URL is not a URL")
	})
}

func TestAnAgentGetsNothingThatSettingsLeaveOut(t *testing.T) {
	withAcme(t, func(t *testing.T, u *user) {
		const gotKey, noStandIn = "https://model.example got the key", "acme gets no stand-in for ACME_KEY"
		const refused = "your administrator does not allow model.example"
		for managed, want := range map[string][]string{
			"network_allow: [model.example]": {gotKey, "the network refused login.example"},
			"network_allow: [login.example]": {refused},
			"jail_network: false":            {refused},
			"network_credentials: {}":        {noStandIn, "key: none", "https://model.example got another key"},
			"network_allow: ['*.example']":   {noStandIn, "key: none", "https://model.example got another key"},
			"jail_network: true":             {noStandIn, "key: none", "https://login.example got another key"},
			"backend: local":                 {"acme is set up only in the jail"},
			"network_allow: [], network_credentials: {ACME_KEY: [model.example]}": {gotKey},
		} {
			u.Write(u.Managed+"/config.yaml", "terminal: {"+managed+"}")
			t.Log(managed)
			u.runsAcme(want...)
		}
		u.Write(u.Managed+"/config.yaml", "")
	})
}

func TestALandlockOnlyJailSaysWhatAnAgentLacks(t *testing.T) {
	withAcme(t, func(t *testing.T, u *user) {
		u.start = jailkind.Start
		u.runsAcme("acme cannot reach its model from a Landlock-only jail", "terminal.jail_network")
		u.Configure("terminal: {jail_network: true}")
		u.runsAcme("key: none", "https://model.example got another key")
		wantAll(t, "the install", u.succeeds("hermbox", "mcp", "install", "codex"), `":read-only"`, "warning: Codex")
	})
}

func TestAnAgentIsFoundWhereItsInstallerPutIt(t *testing.T) {
	asUser(t, func(t *testing.T, u *user) {
		// These are scripts in the installers' layouts. A real agent on PATH would be found first.
		u.set("PATH=/usr/bin:/bin")
		u.Write(u.Home+"/.codex/auth.json", canary)
		u.Write(u.Home+"/.codex/packages/standalone/releases/1.0/codex-package.json", "{}")
		u.Write(u.Home+"/.codex/packages/standalone/releases/1.0/codex-path/rg", "its neighbour")
		u.Write(u.Home+"/.npm-global/lib/node_modules/gemini/chunk.js", "its neighbour")
		u.Write(u.Home+"/.opencode/package.json", "{}")
		for _, layout := range []struct{ name, program, link, neighbour string }{
			{"claude", ".local/share/claude/versions/2.0.0", ".local/bin/claude", ""},
			{"codex", ".codex/packages/standalone/releases/1.0/bin/codex", ".local/bin/codex", "../codex-path/rg"},
			{"gemini", ".npm-global/lib/node_modules/gemini/main.js", ".npm-global/bin/gemini", "chunk.js"},
			{"opencode", ".opencode/bin/opencode", "", ""},
		} {
			text := "#!/bin/sh\necho its neighbour"
			if layout.neighbour != "" {
				text = "#!/bin/sh\ncat ${0%/*}/" + layout.neighbour
			}
			u.writeProgram(u.Home+"/"+layout.program, text+"\ncat "+u.Home+"/.codex/auth.json\nexit 0\n")
			if layout.link != "" {
				u.succeeds("mkdir", "-p", u.Home+"/"+strings.TrimSuffix(layout.link, layout.name))
				u.succeeds("ln", "-s", u.Home+"/"+layout.program, u.Home+"/"+layout.link)
			}
			said := u.succeeds("hermbox", "run", layout.name)
			wantAll(t, layout.name, said, "its neighbour")
			wantNone(t, layout.name, said, canary)
		}
	})
}
