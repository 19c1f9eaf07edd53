package runtime_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/builtin/docker"
	"github.com/hermbox/hermbox/builtin/ssh"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// policyProblems returns what doctor holds against an enforced policy.
func policyProblems(t *testing.T, policy string) (problems string) {
	t.Helper()
	u := testenv.NewUser(t).WithDefaultBackend()
	u.Write(u.Managed+"/config.yaml", policy)
	u.Write(u.Managed+"/enforce", "")
	cfg, err := u.Open(docker.New(), ssh.New()).Config()
	if err != nil {
		t.Fatal(err)
	}
	for _, finding := range cfg.Findings() {
		// Only root can make a file that is root's.
		if finding.Status != config.OK && (os.Getuid() == 0 || !strings.Contains(finding.Detail, "writable by")) {
			problems += finding.Detail + "\n"
		}
	}
	return problems
}

func TestWeakPinsAreNamedWithTheirRemedy(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ pin, free, remedy string }{
		{"terminal.backend: ssh", "terminal.ssh_host", "build"},
		{"terminal.backend: ssh", "terminal.ssh_config", `""`},
		{"terminal.backend: docker", "terminal.docker_volumes", "[]"},
		{"terminal.backend: docker", "terminal.docker_forward_env", "[]"},
		{"terminal.backend: jail", "terminal.jail_network", "false"},
		{"terminal.backend: jail", "terminal.env_passthrough", "[]"},
		{"terminal.backend: jail", "gateway.media_source", "sandbox"},
		{"terminal.backend: kubernetes", "terminal.kubernetes_context", "prod"},
		{"terminal.backend: daytona", "terminal.daytona_api_url", `""`},
		{"gateway.strict: true", "gateway.media_delivery_allow_dirs", "[]"},
		{"gateway.strict: true", "gateway.trust_recent_files_seconds", "60"},
		{"gateway.trust_recent_files: false", "gateway.strict", "true"},
		{"gateway.media_source: sandbox", "gateway.media_delivery_allow_dirs", "[]"},
		{"gateway.media_source: sandbox", "terminal.backend", "local"},
		{"plugins.allow: [acmebox]", "plugins.trusted_keys", "[]"},
		{"approvals.mode: manual", "approvals.ask_everywhere", "true"},
		{"approvals.mode: manual", "command_allowlist", "[]"},
		{"approvals.ask_everywhere: true", "approvals.mode", "manual"},
	} {
		named := regexp.MustCompile("through .*" + tt.free + "[,;]")
		if got := policyProblems(t, tt.pin); !named.MatchString(got) {
			t.Errorf("%s: %s is not named in %q", tt.pin, tt.free, got)
		}
		if got := policyProblems(t, tt.pin+"\n"+tt.free+": "+tt.remedy); named.MatchString(got) {
			t.Errorf("%s: %s is pinned, and still named in %q", tt.pin, tt.free, got)
		}
	}
	if got := policyProblems(t, "terminal.backend: docker"); regexp.MustCompile("shm_size|docker_env|ssh").MatchString(got) {
		t.Errorf("a key that is harmless or cannot be pinned is named in %q", got)
	}
}

func TestSoundPoliciesGetNoWarning(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, policy := range []string{
		regexp.MustCompile("(?s)# /etc/hermes/config.yaml\n[^`]+").FindString(string(page)),
		"terminal.backend: local\napprovals.mode: off\ngateway.strict: false\nmodel.default: large",
		"gateway: {strict: true, trust_recent_files: false, media_delivery_allow_dirs: []}",
		"plugins.allow: ['sha256:" + strings.Repeat("a", 64) + "', " + strings.Repeat("b", 64) + "]",
	} {
		if got := policyProblems(t, policy); got != "" {
			t.Errorf("%s\ngave %s", policy, got)
		}
	}
}
