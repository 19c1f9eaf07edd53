package agents

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func find(t *testing.T, described, name string) (Agent, error) {
	profile := t.TempDir()
	if err := os.WriteFile(filepath.Join(profile, FileName), []byte(described), 0o600); err != nil {
		t.Fatal(err)
	}
	return Find(profile, name)
}

func TestAProfileChangesOnlyTheFieldsThatItNames(t *testing.T) {
	agent, err := find(t, "\ufeffClaude:\r\n  hosts: [docs.example]\r\n  env: {MINE: 1}\r\n", "CLAUDE")
	if err != nil {
		t.Fatal(err)
	}
	if agent.Program != "claude" || !slices.Equal(agent.Hosts, []string{"docs.example"}) || len(agent.MCP) == 0 ||
		agent.Env["MINE"] != "1" || agent.Env["IS_SANDBOX"] == "" || len(agent.Models) == 0 {
		t.Errorf("got %+v", agent)
	}
	if _, err := find(t, "# nothing yet\n", "aider"); !errors.Is(err, ErrUnknown) {
		t.Errorf("an agent with no description gives %v", err)
	}
}

func TestAMistakeInADescriptionIsRefused(t *testing.T) {
	for described, want := range map[string]string{
		"a: {host: [b.example]}":                                "field host not found",
		"a: {hosts: ['https://b.example/c']}":                   "a: hosts:",
		"a: {models: {m: {url: b.example}}}":                    "models.m.url is not a URL",
		"a: {models: {m: {url: 'https://u:secret@b'}}}":         "holds a user or a password",
		"a: {models: {m: {url: 'http://b', keys: [secret-1]}}}": "names of variables",
		"a: {mcp: [{format: json}]}":                            "needs folders and names",
		"../a: {}":                                              "a name has",
		"a: {}\n---\nb: {}":                                     "more than one document",
	} {
		_, err := find(t, described, "claude")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", described, err, want)
		}
	}
}
