//go:build linux

package tests

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/route"
)

func TestCloudRoutesThatMintTokensAreNotGranted(t *testing.T) {
	t.Parallel()
	// The first of each is the control.
	for folder, requests := range map[string][]string{
		"daytona": {
			"POST /sandbox/x/start", "POST /api-keys", "GET /api-keys/current", "POST /sandbox/x/ssh-access", "GET /sandbox/x/signing-key",
			"GET /sandbox/x/secrets", "GET /sandbox/x/ports/80/preview-url", "GET /sandbox/x/ports/80/signed-preview-url", "POST /sandbox/x/public/true",
		},
		"e2b":     {"POST /v2/sandboxes", "POST /api-keys", "POST /access-tokens", "POST /sandboxes/x/fork", "GET /volumes/x", "GET /teams", "POST /init", "GET /envs"},
		"vercel":  {"POST /v2/sandboxes/sessions/x/cmd", "POST /v2/sandboxes/sessions/x/interactive", "POST /v3/user/tokens", "GET /v9/projects/x/env"},
		"sprites": {"GET /v1/sprites/x/exec", "POST /v1/organizations/x/tokens", "PUT /v1/sprites/x", "GET /v1/sprites/x/proxy"},
	} {
		var m abi.Manifest
		if err := yaml.Unmarshal(must(os.ReadFile("../plugins-wasm/"+folder+"/plugin.yaml")), &m); err != nil {
			t.Fatal(err)
		}
		for i, request := range requests {
			method, path, _ := strings.Cut(request, " /")
			granted := slices.ContainsFunc(slices.Concat(m.Capabilities.HTTP, m.Capabilities.WebSocket), func(origin abi.Origin) bool {
				return slices.ContainsFunc(origin.Allow, func(text string) bool { return must(route.Parse(text)).Allows(method, strings.Split(path, "/")) })
			})
			if granted != (i == 0) {
				t.Errorf("%s: %s is granted: %t", folder, request, granted)
			}
		}
	}
}

func TestCloudInstalledPluginGetsVariablesOnlyFromFiles(t *testing.T) {
	t.Parallel()
	c, fake := onSprites(t)
	text := strings.Replace(string(must(os.ReadFile("../plugins-wasm/sprites/plugin.yaml"))), `default: "https://api.sprites.dev"`, "env: SPRITES_URL", 1)
	c.export("SPRITES_URL=" + fake.URL).Configure("")
	c.install(c.rt(), must(plugins.Parse("sprites.wasm", must(plugins.Pack(must(spritesPlugin()).Module(), []byte(text))), nil)))

	c.fails("true", abi.NotConfigured, "set terminal.sprites_url")
	c.Write(c.Profile+"/.env", "SPRITES_URL="+fake.URL)
	c.prints("true", "")
}
