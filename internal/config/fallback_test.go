package config

import (
	"strings"
	"testing"
)

func TestFallbackVariable(t *testing.T) {
	t.Parallel()
	const key, launch = "terminal.acme_region", "ACME_REGION=launch"
	const chosen, empty = "terminal: {acme_region: key}", `terminal: {acme_region: ""}`
	for _, tt := range []struct {
		contents              files
		environ, want, origin string
	}{
		{nil, "", "usual", "default"},
		{nil, launch, "launch", "environment (ACME_REGION)"},
		{files{projectEnv: "ACME_REGION=project"}, "", "usual", "default"},
		{files{userEnv: "ACME_REGION=' profile '"}, launch, "profile", ".env:1 (ACME_REGION)"},
		{files{userEnv: "ACME_REGION="}, launch, "usual", "default"},
		{files{userEnv: "TERMINAL_ACME_REGION=key\nACME_REGION=profile"}, launch, "key", "(TERMINAL_ACME_REGION)"},
		{files{userYAML: chosen}, launch, "key", "config.yaml:1"},
		{files{userYAML: empty, userEnv: "TERMINAL_ACME_REGION=key"}, launch, "launch", "environment"},
		{files{userYAML: empty, userEnv: "TERMINAL_ACME_REGION=key"}, "", "usual", "default"},
		{files{userYAML: chosen, managedEnv: "ACME_REGION=admin"}, launch, "admin", "managed "},
		{files{managedYAML: chosen, managedEnv: "ACME_REGION=admin"}, "", "key", "managed "},
		{files{managedYAML: empty, managedEnv: "ACME_REGION=admin"}, "", "admin", "managed "},
		{files{managedYAML: empty}, launch, "usual", "managed "},
	} {
		m := newMachine(t, tt.contents, tt.environ)
		c, err := Load(m.Source, Schema{Keys: []Key{
			{Name: key, Type: String, Default: "usual", Backend: "acme", Fallback: "ACME_REGION"},
		}})
		m.must(err)
		equal[any](t, c.Settings("acme")["acme_region"], tt.want)
		equal[any](t, shown(c, key).Value, tt.want)
		wantOne(t, []string{shown(c, key).Origin}, tt.origin)
		equal(t, c.Pinned(key), strings.HasPrefix(tt.origin, "managed"))
		equal(t, c.Chosen(key), tt.want != "usual")
		candidates := c.Explain(key)
		equal[any](t, candidates[len(candidates)-1].Value, tt.want)
	}
}

func TestThirdPartysFallbackMustBeMeantForIt(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		variable, file string
		refused        bool
	}{
		{"ACME_URL", userEnv, false},
		{"ACME_URL", "unread", true},
		{"OPENAI_BASE_URL", userEnv, true},
		{"OPENAI_BASE_URL", managedEnv, true},
	} {
		assignment := tt.variable + "=https://canary.example"
		m := newMachine(t, files{tt.file: assignment}, assignment)
		schema := Schema{Keys: []Key{
			{Name: "terminal.acme_url", Type: URL, Backend: "acme", Fallback: tt.variable, ThirdParty: true},
		}}
		c, err := Load(m.Source, schema)
		m.must(err)
		m.must(c.Usable("local"))
		equal(t, c.Settings("acme")["acme_url"] == nil, tt.refused)
		if tt.refused {
			wantError(t, c.Usable("acme"), tt.variable, "set terminal.acme_url instead")
			m.must(c.Set("terminal.acme_url", "https://acme.example"))
			c, err = c.Reload(schema)
			m.must(err)
		}
		m.must(c.Usable("acme"))
	}
}
