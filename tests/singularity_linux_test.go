package tests

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// apptainerImages returns a directory with the images "tools" and "bare", which has no bash.
var apptainerImages = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(binDir, "apptainer")
	for name, programs := range map[string][]string{"tools": testhost.ImagePrograms(), "bare": {"sh"}} {
		layer, err := testhost.RootFilesystem(programs...)
		if err != nil {
			return "", err
		}
		build := exec.Command("sh", "-c", `umask 022; mkdir -p "$0.d" && tar -xC "$0.d" && apptainer build "$0" "$0.d"`, filepath.Join(dir, name))
		build.Env, build.Stdin = []string{apptainerPath(), "HOME=" + dir}, bytes.NewReader(layer)
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, output)
		}
	}
	return dir, nil
})

// apptainerPath adds the folder that apptainer is really in, where conda puts its helpers.
func apptainerPath() string {
	program := must(filepath.EvalSymlinks(must(exec.LookPath("apptainer"))))
	return "PATH=" + os.Getenv("PATH") + ":" + filepath.Dir(program)
}

func singularityConfig(t testing.TB, keys ...string) string {
	if _, err := exec.LookPath("apptainer"); err != nil {
		t.Skip("apptainer is not installed")
	}
	if output, err := exec.Command("unshare", "--user", "--map-root-user", "--mount", "true").CombinedOutput(); err != nil {
		t.Skipf("this machine allows no user namespaces: %s", output)
	}
	if os.Geteuid() != 0 {
		t.Skip("apptainer keeps an ordinary user's instances in the real home")
	}
	return withKeys("terminal:\n  backend: singularity\n  singularity_image: "+must(apptainerImages())+"/tools\n"+
		"  container_cpu: 0\n  container_memory: 0\n  container_disk: 0\n", keys)
}

func newSingularityUser(t testing.TB, keys ...string) *testenv.User {
	u := testenv.NewUser(t)
	u.Configure(singularityConfig(t, keys...))
	u.Environ = append(u.Environ[1:], apptainerPath(), "APPTAINER_CONFIGDIR="+u.Home+"/.apptainer")
	t.Cleanup(func() {
		if left := apptainer(u, "instance", "list", "--json"); strings.Contains(left, "hermbox-") {
			t.Errorf("instances are left: %s%s", left, apptainer(u, "instance", "stop", "--all"))
		}
	})
	return u
}

func apptainer(u *testenv.User, args ...string) string {
	cmd := exec.Command("apptainer", args...)
	cmd.Env = u.Environ
	output, _ := cmd.CombinedOutput() // callers look at what it says
	return string(output)
}

// destroySandboxes does what `hermbox sessions purge` does.
func destroySandboxes(t testing.TB, rt *runtime.Runtime) {
	t.Helper()
	for _, sandbox := range must(rt.Sandboxes()) {
		if err := rt.RemoveSandbox(t.Context(), sandbox.ID, false); err != nil {
			t.Fatal(err)
		}
	}
}

// stopSandbox closes the default session, which must be the only one.
func stopSandbox(t testing.TB, rt *runtime.Runtime) {
	t.Helper()
	if err := rt.Session("").Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// wantHealth compares the rows of doctor, each given as "OK LABEL: DETAIL", by their start.
func wantHealth(t testing.TB, rt *runtime.Runtime, backend string, want ...string) {
	t.Helper()
	checks := must(rt.Health(t.Context(), backend))
	for i, check := range checks {
		if len(checks) != len(want) || !strings.HasPrefix(fmt.Sprintf("%t %s: %s", check.OK, check.Label, check.Detail), want[i]) {
			t.Fatalf("want the rows %q; got %+v", want, checks)
		}
	}
}

// endsItselfWhenIdle needs a lifetime of one second. A job must hold the sandbox up for
// longer than that allows, with hermbox gone, and then it must end with its home intact.
func endsItselfWhenIdle(t *testing.T, u *testenv.User, running func() bool) {
	rt := u.Open()
	wantOutput(t, attempt(rt, "", "(sleep 6; echo outlived >~/job) &>/dev/null &"), "")
	rt.Close()
	await(t, "the sandbox has ended", func() bool { return !running() })
	u.Configure(withKeys(string(must(os.ReadFile(u.Profile+"/config.yaml"))), []string{"lifetime_seconds: 300"}))
	wantOutput(t, attempt(u.Open(), "", "cat ~/job"), "outlived")
}

func TestSingularityConforms(t *testing.T) {
	t.Parallel()
	conformOrSample(t, newSingularityUser(t).Open(), "singularity")
}

func TestSingularitySeesNothingOfThisMachine(t *testing.T) {
	t.Parallel()
	u := newSingularityUser(t, "env_passthrough: [WANTED]")
	u.Write(u.Project+"/file", "private")
	u.Environ = append(u.Environ, "WANTED=$(id)", "OTHER=1", "APPTAINERENV_OTHER=2", "APPTAINER_BIND="+u.Project)
	rt := u.Open()
	probe := `echo "$WANTED,$OTHER"; cat ` + u.Project + `/file`
	result := attempt(rt, "", probe+"; pwd")
	wantOutput(t, result, "$(id),\n/root")
	wantNotice(t, result, "runs as root")
	if got := output(t, rt, "local", probe); got != "$(id),1\nprivate" {
		t.Errorf("the control printed %q", got)
	}
	wantHealth(t, rt, "singularity", "true program: apptainer version", "true image")
}

func TestSingularityKeepsFilesOnlyIfPersistent(t *testing.T) {
	t.Parallel()
	for persistent, want := range map[bool]string{true: "a\nb", false: ""} {
		u := newSingularityUser(t, fmt.Sprint("container_persistent: ", persistent))
		rt, other := u.Open(), u.Open()
		const read = "cat ~/a /etc/b"
		wantOutput(t, attempt(rt, "", "echo a >~/a; echo b >/etc/b; sleep 309 &"), "")
		wantOutput(t, attempt(other, "", "pgrep -cfx 'sleep 309'"), "1")
		stopSandbox(t, rt)
		wantOutput(t, attempt(rt, "", read), want)
		destroySandboxes(t, rt)
		wantOutput(t, attempt(rt, "", read), "")
	}
}

func TestSingularityRecreatesAStoppedInstance(t *testing.T) {
	t.Parallel()
	u := newSingularityUser(t)
	rt := u.Open()
	result := during(rt, "echo ran >>~/count; echo up; sleep 60", func() { apptainer(u, "instance", "stop", "--all") })
	wantFailure(t, result, abi.Unreachable, "lost")
	result = attempt(rt, "", "cat ~/count")
	wantOutput(t, result, "ran")
	wantNotice(t, result, "vanished")
}

func TestSingularityAppliesLimitsOrSaysNot(t *testing.T) {
	t.Parallel()
	result := attempt(newSingularityUser(t, "container_memory: 100", "container_disk: 10").Open(), "", "head -c 300M /dev/zero | tail -c 300M | wc -c")
	wantNotice(t, result, "container_disk is not applied")
	said := strings.Contains(strings.Join(result.Notices, ""), "container_memory are not applied")
	if fitted := result.Stdout == "314572800\n"; fitted != said {
		t.Errorf("the limit and the notice disagree: %+v", result)
	}
}

func TestSingularityEndsItselfWhenIdle(t *testing.T) {
	t.Parallel()
	u := newSingularityUser(t, "lifetime_seconds: 1")
	endsItselfWhenIdle(t, u, func() bool { return strings.Contains(apptainer(u, "instance", "list"), "hermbox-") })
}

func TestSingularityNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	u := newSingularityUser(t)
	rt := u.Open()
	for image, want := range map[string]abi.Error{
		must(apptainerImages()) + "/bare": {Kind: abi.Unsupported, Message: "bash"},
		u.Root + "/absent.sif":            {Kind: abi.NotConfigured, Message: "absent.sif"},
		"~/image.sif":                     {Kind: abi.NotConfigured, Message: "absolute path"},
	} {
		u.Configure(singularityConfig(t, "singularity_image: "+image))
		wantFailure(t, attempt(rt, "", "true"), want.Kind, want.Message)
	}
}

func TestSingularityNamesTheMissingProgram(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Environ[0] = "PATH=" + u.Root
	u.Configure("terminal:\n  backend: singularity\n")
	wantFailure(t, attempt(u.Open(), "", "true"), abi.NotConfigured, "apptainer or singularity is not in PATH")
}
