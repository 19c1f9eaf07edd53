package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// installAcmebox starts a service, and installs and enables its plugin. It returns the
// directory that holds the boxes.
func (a author) installAcmebox() (boxes string) {
	boxes = a.Root + "/boxes"
	server := must(acmebox.Start("127.0.0.1:0", pluginToken, boxes))
	a.T.Cleanup(server.Close)
	build := hermbox(a.User, "plugins", "build", must(filepath.Abs("../plugins-wasm/acmebox")), "-o", a.Root+"/acmebox.wasm")
	build.Env = append(build.Env, "GOMODCACHE="+strings.TrimSpace(string(must(exec.Command("go", "env", "GOMODCACHE").Output()))))
	a.exits(0, build)
	a.Write(a.Profile+"/.env", "ACMEBOX_TOKEN="+pluginToken+"\nOTHER_TOKEN=a-secret-of-the-profile\n")
	a.hermbox("plugins", "install", a.Root+"/acmebox.wasm")
	a.hermbox("plugins", "enable", "acmebox", "--yes")
	a.hermbox("config", "set", "terminal.acmebox_url", server.URL)
	return boxes
}

// python returns a run of Python that has its standard library and the stand-in for Hermes.
func (a author) python(args ...string) *exec.Cmd {
	// A version manager's shim would look for its interpreter in the test's home.
	interpreter, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		a.T.Skip("python3 is not installed")
	}
	cmd := a.command(string(interpreter), append([]string{"-B", "-S"}, args...)...)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+must(filepath.Abs("hermesbridge")), "HERMBOX="+program(a.T, "../cmd/hermbox"))
	return cmd
}

func TestHermesBridge(t *testing.T) {
	testenv.NeedJail(t)
	t.Parallel()
	a := newAuthor(t)
	contract := a.python("-m", "unittest", "test_bridge")
	if !testenv.Thorough() {
		// The jail runs every case, and the plugin those that differ there.
		for _, pattern := range []string{"*.Registration.*", "*.Jail.*", "test_guards", "test_new_sandbox", "test_result_is_exact"} {
			contract.Args = append(contract.Args, "-k", pattern)
		}
	}
	a.installAcmebox()
	a.Write(a.Root+"/idle.wasm", string(idlePlugin("1")))
	a.hermbox("plugins", "install", a.Root+"/idle.wasm")
	a.hermbox("hermes", "install")
	a.Open() // to close what sessions are left
	if output, err := contract.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestHermesBridgeServesTheConfiguredDirectoryAndEndsWithHermes(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	// A short path, so that the bridge can use a Unix socket.
	u := testenv.NewUser(t)
	home := shortDir(t)
	u.Profile, u.Environ = home+"/.hermes", append(u.Environ, "HOME="+home)
	a := author{u}
	a.Write(a.Project+"/sub/inside", "inside\n")
	a.Write(a.Project+"/outside", "outside\n")
	a.Configure("terminal: {backend: jail, cwd: sub}")
	a.hermbox("hermes", "install")
	a.Open()

	stdout, _ := a.exits(1, a.python("-m", "hermes", "jail", "cat inside ../outside"))
	if want := "inside\ncat: ../outside: "; !strings.HasPrefix(stdout, want) {
		t.Errorf("got %q, want it to start with %q", stdout, want)
	}
	await(t, "the server has stopped and removed its socket", func() bool {
		return len(must(filepath.Glob(a.Profile+"/hermbox/*.sock"))) == 0
	})
}

func TestHermesInstall(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	for config, words := range map[string]string{
		"plugins: {disabled: [hermbox]}": "plugins.disabled",
		"plugins: {isolation: host}":     "in_process",
	} {
		a.Configure(config)
		if _, stderr := a.exits(1, hermbox(a.User, "hermes", "install")); !strings.Contains(stderr, words) {
			t.Errorf("with %s: %s", config, stderr)
		}
	}
	a.Configure("# mine\nplugins:\n  enabled: [other]\n")
	a.Write(a.Managed+"/config.yaml", "plugins: {enabled: []}")
	if _, stderr := a.exits(1, hermbox(a.User, "hermes", "install")); !strings.Contains(stderr, "administrator") {
		t.Errorf("with a pinned list: %s", stderr)
	}
	if _, err := os.Stat(a.Profile + "/plugins/hermbox"); err == nil {
		t.Fatal("a plugin that Hermes would not load was installed")
	}

	noError(t, os.Remove(a.Managed+"/config.yaml"))
	a.hermbox("hermes", "install")
	dir := a.hermbox("hermes", "install")
	config := fileText(a.Profile + "/config.yaml")
	if !strings.Contains(fileText(dir+"/plugin.yaml"), "kind: backend") || strings.Count(config, "hermbox") != 1 ||
		!strings.Contains(config, "# mine") || !strings.Contains(config, "other") {
		t.Errorf("installed in %s, with the configuration:\n%s", dir, config)
	}
	if listed := a.hermbox("plugins", "list", "--json"); listed != "[]" {
		t.Errorf("the bridge is taken for a backend: %s", listed)
	}
}
