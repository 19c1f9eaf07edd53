package plugins_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
)

func TestWithholdingAnOrdinaryNameNeedsTheGrant(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Write(u.Profile+"/.env", "BOX_PIN=pin-00001\nBOX_REGION=region-01\nBOX_TOKEN=token-001\n")
	u.Write(u.Managed+"/.env", "HTTPS_PROXY=http://proxy.invalid:3128\n")
	inherits := func(when, want string) {
		t.Helper()
		// The last word shows whether the region's value is masked.
		got := u.exec("local", `echo "$BOX_PIN,$BOX_REGION,$BOX_TOKEN,$HTTPS_PROXY" region-01`).Stdout
		if want = strings.Replace(want, "PROXY", "http://proxy.invalid:3128", 1) + "\n"; got != want {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	f := file(edit(honest, "BOX_REGION", "BOX_REGION, BOX_TOKEN, HTTPS_PROXY"), "")
	u.add(f)
	inherits("installed", "pin-00001,region-01,,PROXY region-01")
	u.enable(f, yes)
	inherits("enabled", ",,,PROXY [REDACTED]")
	for _, pin := range []string{"allow: []", "trusted_keys: []", "deny_capabilities: [http]"} {
		u.pin(pin)
		inherits(pin, ",region-01,,PROXY region-01")
	}
	u.pin("")
	succeeds(t, u.manager().Disable(t.Context(), "box"))
	inherits("disabled", ",region-01,,PROXY region-01")
}

func TestPluginWithoutAGrantCannotClaimAnothersToken(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Write(u.Profile+"/.env", "GITHUB_TOKEN=token-001\n")
	u.Configure("terminal: {env_passthrough: [GITHUB_TOKEN]}")
	f := file(edit(honest, "BOX_PIN", "GITHUB_TOKEN"), "")
	u.add(f)
	if got := u.exec("local", "echo ${#GITHUB_TOKEN}").Stdout; got != "9\n" {
		t.Errorf("installed: got %q", got)
	}
	u.enable(f, plugins.Consent{Bind: []string{"GITHUB_TOKEN"}, Ask: yes.Ask})
	if got := u.exec("local", "echo ${#GITHUB_TOKEN}").Stdout; got != "0\n" {
		t.Errorf("enabled: got %q", got)
	}
}

func TestWithholdingMoreOrMovingTheCacheIsWider(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	before := edit(honest, "flags: {", "flags: {cache_path_base: /a, ")
	for after, want := range map[string]string{
		edit(before, "BOX_REGION", "BOX_REGION, BOX_TOKEN"):   "",
		edit(before, "BOX_REGION", "BOX_REGION, HTTPS_PROXY"): "keeps HTTPS_PROXY from commands",
		edit(before, "base: /a", "base: /b"):                  "those in /b",
	} {
		wider := u.manager().Audit(file(after, ""), file(before, "")).Changes.Wider
		if slices.ContainsFunc(wider, func(change string) bool { return strings.Contains(change, want) }) != (want != "") {
			t.Errorf("got %q, want %q", wider, want)
		}
	}
}
