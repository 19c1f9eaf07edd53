package docker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

type environment struct {
	backend.Host
	variables map[string]string
}

func (e environment) Getenv(name string) string { return e.variables[name] }

// newProfile has made no sandbox.
type newProfile struct{ backend.Profile }

func (newProfile) HostName() string         { return "machine" }
func (newProfile) HasSandboxAt(string) bool { return false }
func (newProfile) WasWritable(string) bool  { return false }

// plan takes settings that differ from the defaults.
func plan(settings map[string]any, resources abi.Resources) (backend.Plan, error) {
	return New().(backend.Planner).Plan(sandboxWith(settings, resources))
}

func sandboxWith(settings map[string]any, resources abi.Resources) backend.Sandbox {
	d := &docker{}
	sandbox := backend.Sandbox{
		Sandbox:   abi.Sandbox{Settings: map[string]any{}, Resources: &resources},
		Profile:   newProfile{},
		Workspace: "/nonexistent/project",
		Host:      environment{variables: map[string]string{"HOME": "/nonexistent/home", "DOCKER_HOST": "unix:///nonexistent/socket"}},
	}
	for name, setting := range d.Manifest().Settings {
		sandbox.Settings[name] = setting.Default
	}
	for name, value := range settings {
		sandbox.Settings[name] = value
	}
	return sandbox
}

func flags(text string) map[string]any { return map[string]any{"extra_args": strings.Fields(text)} }

func TestRefusedSettings(t *testing.T) {
	for words, settings := range map[string]map[string]any{
		"--bogus":               flags("--bogus"),
		"--name cannot":         flags("--name box"),
		"--rm cannot":           flags("-it --rm"),
		"combined":              flags("--net none --net bridge"),
		"processors":            flags("--cpus 1e-12"),
		"NAME=VALUE":            flags("--sysctl x"),
		"does not exist":        flags("--env-file ~/absent"),
		`"alpine" is not`:       flags("--read-only alpine"),
		"needs an argument":     flags("--network"),
		"volume-opt":            flags("--mount type=volume,src=v,dst=/v,volume-opt=device=/"),
		"type=bind and a path":  flags("--mount type=volume,src=/etc,dst=/v"),
		`"suid"`:                flags("-v /a:/a:suid"),
		"hermbox's own":         flags("-l hermbox.sandbox=x"),
		"must start with /":     flags("-v ./a:/a"),
		"SOURCE:TARGET":         {"volumes": []string{""}},
		"absolute path":         {"volumes": []string{"/a:a"}},
		"mounted at /workspace": {"volumes": []string{"/a:/workspace/"}, "mount_cwd_to_workspace": true},
		"docker_network":        {"network": false, "extra_args": []string{"--net=bridge"}},
		"needs a network":       {"network": false, "extra_args": []string{"-p80"}},
		"--user contradicts":    {"run_as_host_user": true, "extra_args": []string{"-u0"}},
		"docker_image":          {"image": "Not An Image"},
		"docker_shm_size":       {"shm_size": "lots"},
		`"A-B"`:                 {"env": map[string]string{"A-B": "1"}},
	} {
		_, err := plan(settings, abi.Resources{})
		if flat := abi.AsError(err); err == nil || flat.Kind != abi.NotConfigured || !strings.Contains(flat.Message, words) || flat.Hint == "" {
			t.Errorf("%v: got %#v, want an error with %s", settings, flat, words)
		}
	}
	for _, resources := range []abi.Resources{{CPU: 1e-12}, {CPU: -1}, {MemoryMB: -1}, {MemoryMB: 1<<30 + 1}, {DiskMB: -1}} {
		if _, err := plan(nil, resources); err == nil {
			t.Errorf("%+v was accepted", resources)
		}
	}
}

func TestFingerprintCoversWhatCreateApplies(t *testing.T) {
	seen := map[string]any{}
	distinct := func(settings map[string]any, resources abi.Resources) {
		p, err := plan(settings, resources)
		if other, taken := seen[p.Fingerprint]; err != nil || taken {
			t.Errorf("%v %v: error %v, or the fingerprint of %v", settings, resources, err, other)
		}
		seen[p.Fingerprint] = []any{settings, resources}
	}
	for _, resources := range []abi.Resources{{}, {CPU: 1}, {MemoryMB: 1}, {DiskMB: 1}} {
		distinct(nil, resources)
	}
	for name, value := range map[string]any{
		"image": "other", "volumes": []string{"/a:/a"}, "network": false, "mount_cwd_to_workspace": true,
		"run_as_host_user": true, "snap_compat": true, "shm_size": "2g",
	} {
		distinct(map[string]any{name: value}, abi.Resources{})
	}
	for _, text := range []string{
		"-v /a:/a:ro", "--platform linux/arm64", "--gpus all", "--gpus 2", "--gpus device=0,1", "--runtime runsc",
		"--security-opt label=disable", "--cap-drop ALL",
	} {
		distinct(flags(text), abi.Resources{})
	}
}

func TestEveryFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/docker.md")
	if err != nil {
		t.Fatal(err)
	}
	baseSpec(false).flags().VisitAll(func(flag *pflag.Flag) {
		if !strings.Contains(string(page), "`--"+flag.Name+"`") {
			t.Errorf("the page leaves out --%s", flag.Name)
		}
	})
}

func TestEndpointFromTheClientsFiles(t *testing.T) {
	home := t.TempDir()
	write := func(name, content string) {
		path := filepath.Join(home, ".docker", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := func(variable, value, words string) {
		t.Helper()
		at, err := findEndpoint(environment{variables: map[string]string{"HOME": home, variable: value}}.Getenv, newProfile{}.HasSandboxAt)
		if err != nil {
			at.address = err.Error()
		}
		if !strings.Contains(at.address, words) {
			t.Errorf("with %s=%s: got %s, want %s", variable, value, at.address, words)
		}
	}
	write("config.json", "\ufeff{\"currentContext\": \"rootless\"}\r\n")
	want("", "", `no Docker context "rootless"`)
	write("contexts/meta/12b961af5feb3e9d39f93b2cefb9a1a944f18d02cca0cac2f04f5a982240605f/meta.json",
		`{"Endpoints": {"docker": {"Host": "unix:///mine.sock"}}}`)
	want("", "", "unix:///mine.sock")
	want("DOCKER_CONTEXT", "other", `no Docker context "other"`)
	want("DOCKER_HOST", "unix:///named.sock", "unix:///named.sock")
	write("config.json", "{")
	want("", "", "config.json")
}
