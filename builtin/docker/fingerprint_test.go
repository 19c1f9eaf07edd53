package docker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

// If a value here changes, every user's container is replaced.
func TestFingerprintsArePinned(t *testing.T) {
	resources := abi.Resources{CPU: 1, MemoryMB: 5120}
	s, err := newSpec(sandboxWith(map[string]any{"image": "hermbox-test:latest"}, resources))
	if err != nil || s.shape != "d6430d3db95148ae68a7e54c82e4cecac84754ed7c690c8bb4fc7a42143644c6" {
		t.Fatalf("%v, or the label has become %s", err, s.shape)
	}
	if s.firstRelease != "65663fcbdc430ee06e468ba02ffd1a87fc5564a73ce6ada372f4e31f79a38ff8" {
		t.Errorf("the first release's label is taken to be %s", s.firstRelease)
	}
	resources.DiskMB = 1000
	p, err := plan(map[string]any{
		"image": "debian", "volumes": []string{"data:/data"}, "extra_args": []string{"--read-only", "-e", "A=1"},
		"network": false, "snap_compat": true, "shm_size": "2g",
	}, resources)
	if err != nil || p.Fingerprint != "b5bb7c2d24ab5e447aa24a22daea8a93ee4b33879ff41832a91c180a7e3e0d52 1000000000 5368709120" {
		t.Errorf("%v, or the fingerprint has become %s", err, p.Fingerprint)
	}
}

func TestAStoppedEngineStaysChosen(t *testing.T) {
	dir := t.TempDir()
	docker, podman := filepath.Join(dir, "docker.sock"), filepath.Join(dir, "podman.sock")
	if err := os.WriteFile(podman, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for used, want := range map[string]string{"": podman, docker: docker} {
		got := chooseSocket([]string{docker, podman}, func(address string) bool { return address == "unix://"+used })
		if got != "unix://"+want {
			t.Errorf("with sandboxes at %q, got %s", used, got)
		}
	}
}

func TestAPullFailsByEitherField(t *testing.T) {
	for _, message := range []string{`{"error": "no room"}`, `{"errorDetail": {"message": "no room"}}`} {
		if err := followPull(strings.NewReader(message), func(string) {}); err == nil || err.Error() != "no room" {
			t.Errorf("%s: got %v", message, err)
		}
	}
}

func TestTheHomeIsFoundAndGuardedInAnyCase(t *testing.T) {
	sandbox := sandboxWith(map[string]any{"volumes": []string{"~/data:/data"}}, abi.Resources{})
	sandbox.Host = environment{variables: map[string]string{"USERPROFILE": "/nonexistent/me"}}
	if s, err := newSpec(sandbox); err != nil || s.plan.Mounts[0].Host != "/nonexistent/me/data" {
		t.Errorf("got %v, %+v", err, s)
	}
	sandbox.Settings["mount_cwd_to_workspace"] = true
	for workspace, refused := range map[string]bool{"/nonexistent/ME": true, "/nonexistent/you": false} {
		sandbox.Workspace = workspace
		if _, err := newSpec(sandbox); (err != nil) != refused {
			t.Errorf("%s: got %v", workspace, err)
		}
	}
}
