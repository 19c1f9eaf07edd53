package tests

import (
	"strconv"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
)

// onEachEngine runs a test on Docker, and in thorough runs on both kinds of Podman too.
func onEachEngine(t *testing.T, test func(*testing.T, *dockerUser)) {
	t.Parallel()
	engines := map[string]func(testing.TB) *testhost.Engine{"docker": testhost.Docker}
	if testenv.Thorough() {
		engines["podman"], engines["rootless"] = testhost.Podman, testhost.RootlessPodman
	}
	for name, engine := range engines {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newEngineUser(t, engine(t)))
		})
	}
}

// says runs the program, and returns all that it printed.
func (u *dockerUser) says(args ...string) string {
	u.T.Helper()
	said, err := hermbox(u.User, args...).CombinedOutput()
	if err != nil {
		u.T.Errorf("%q: %v\n%s", args, err, said)
	}
	return string(said)
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, want := range words {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in\n%s", want, text)
		}
	}
}

// memoryLimit returns the limit that the kernel applies, in bytes.
func (u *dockerUser) memoryLimit() int {
	limit, _ := strconv.Atoi(strings.TrimSpace(u.exec(`cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes`).Stdout))
	return limit
}

func TestPodmanConforms(t *testing.T) {
	t.Parallel()
	for name, engine := range map[string]func(testing.TB) *testhost.Engine{"rootful": testhost.Podman, "rootless": testhost.RootlessPodman} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A sample even in thorough runs: Docker takes the whole suite, through the same code.
			runCases(t, newEngineUser(t, engine(t)).rt, "docker", everyNth(conformance.Cases(), 8))
		})
	}
}

func TestEnginesGiveAUserAHome(t *testing.T) {
	onEachEngine(t, func(_ *testing.T, u *dockerUser) {
		const check = `touch ~/a /workspace/a && stat -c %u:%g ~ /workspace`
		u.set("docker_extra_args: [--user, tester]")
		u.prints(check, "1000:1000\n1000:1000")
		u.set("docker_extra_args: [-u, '1234:5', --read-only]", "container_persistent: false")
		u.prints(check, "1234:5\n1234:5")
	})
}
