package docker

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
)

func TestFlagsThatOpenTheContainerTurnApprovalOn(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"--privileged", "--pid host", "--pid container:db", "--ipc host", "--uts host", "--userns host", "--cgroupns host",
			"--volumes-from db", "--volume-driver sshfs", "--device-cgroup-rule a", "--annotation a=b", "--net ns:/run/netns/a",
			"--security-opt systempaths=unconfined", "--security-opt seccomp:unconfined",
		},
		false: {
			"--init -dit", "--ipc private", "--userns keep-id", "--privileged=false", "-v /data", "--mount type=tmpfs,dst=/a",
			"--security-opt no-new-privileges:true", "--net a --net b", "--restart always",
		},
	} {
		for _, text := range texts {
			if p, err := plan(flags(text), abi.Resources{}); err != nil || p.Exposed != want {
				t.Errorf("%s: got %v, and exposed is %v", text, err, p.Exposed)
			}
		}
	}
}

func TestAFlagTakesAKeysPlace(t *testing.T) {
	keys := abi.Resources{CPU: 1, MemoryMB: 512}
	s, err := newSpec(sandboxWith(flags("-m 2g --cpu-quota 50000 --shm-size=2g"), keys))
	if err != nil {
		t.Fatal(err)
	}
	if h := s.host; limitsOf(h.Resources) != (limits{5e8, 2 << 30}) || h.NanoCPUs != 0 || h.MemorySwap != 2<<30 || h.ShmSize != 2<<30 {
		t.Errorf("got %+v", h)
	}
	want := []string{"terminal.container_cpu", "terminal.container_memory", "terminal.docker_shm_size"}
	if got := slices.Sorted(maps.Keys(s.plan.Overrides)); !slices.Equal(got, want) {
		t.Errorf("the plan says that %v are overridden", got)
	}
}

func TestFlagsThatNeedNoNewContainer(t *testing.T) {
	shapeOf := func(text string) string {
		s, err := newSpec(sandboxWith(flags(text), abi.Resources{}))
		if err != nil {
			t.Fatal(err)
		}
		return s.shape
	}
	for text, same := range map[string]bool{"--label=a=b": true, "-la=b -eA=1 -m 1g --cpus 2": true, "-l a=c": false} {
		if got := shapeOf(text) == shapeOf("-l a=b"); got != same {
			t.Errorf("%s: the same container is %v", text, got)
		}
	}
}

func TestAnEnvFileIsReadUnlessASandboxCanWriteIt(t *testing.T) {
	dir := paths.Resolve(t.TempDir())
	file := filepath.Join(dir, "vars")
	if err := os.WriteFile(file, []byte("\ufeffA=file\r\n\r\n # a comment\r\nB=\"two words\"\r\nFROM_HOST\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	with := func(options string) map[string]any {
		return map[string]any{"extra_args": []string{"-e", "A=flag", "--env-file", file, "-v", dir + ":/mnt:" + options}}
	}
	p, err := plan(with("ro"), abi.Resources{})
	if err != nil || !maps.Equal(p.Env, map[string]string{"A": "flag", "B": `"two words"`}) || !slices.Equal(p.Forward, []string{"FROM_HOST"}) {
		t.Errorf("got %v, %v and %v", err, p.Env, p.Forward)
	}
	if _, err := plan(with("rw"), abi.Resources{}); err == nil || !strings.Contains(err.Error(), "a sandbox can write") {
		t.Errorf("in a writable mount, got %v", err)
	}
}
