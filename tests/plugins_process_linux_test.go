package tests

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// The steps are those of the scaffold's README, and then of docs/plugins.md under "For every user".
func TestProcessPluginFromNothingToANewUsersSandbox(t *testing.T) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		t.Skip("bubblewrap is not installed")
	}
	needFullJail(t) // bwrap needs the same namespaces
	t.Parallel()
	a := newAuthor(t)
	a.hermbox("plugins", "new", "mybox", "--kind", "process")
	a.Project += "/mybox"
	a.hermbox("plugins", "build")
	checks := "doctor|any bytes|killing a job|lifecycle"
	if testenv.Thorough() {
		checks = "."
		a.exits(0, a.command("go", "test", "./..."))
	}

	managed := shortDir(t)
	wantNoError(t, "opening the folder", os.Chmod(managed, 0o755))
	a.Environ = append(a.Environ, "HERMES_MANAGED_DIR="+managed)
	a.hermbox("plugins", "install", "mybox.wasm", "--managed")
	a.hermbox("plugins", "enable", "mybox", "--managed", "--yes", "--allow-program", "bwrap")
	a.Write(managed+"/config.yaml", "terminal: {backend: mybox}")

	user := ordinaryUser(t)
	user.Environ = append(user.Environ, "HERMES_MANAGED_DIR="+managed)
	user.Write(user.Root+"/other/file", "other")
	user.Write(user.Root+"/mybox.wasm", string(must(os.ReadFile(a.Project+"/mybox.wasm"))))
	u := newCLIUser(t, user, asOrdinaryUser(user))
	says := func(want string, args ...string) {
		t.Helper()
		if said, err := u.try(args...); err != nil || !strings.Contains(said, want) {
			t.Errorf("%q gave %v, want %q in:\n%s", args, err, want, said)
		}
	}

	checkOnlyTheProjectIsReached(t, u)
	says(u.Project+" holds the user's real files", "describe")
	u.exec("echo changed >file")
	says("file", "undo")
	wantText(t, u.exec("cat file").Stdout, "project")
	if said, err := u.try("exec", "--", "rm -rf "+u.Project+"/file"); err == nil || !strings.Contains(said, "approval") {
		t.Errorf("a dangerous command gave %v: %s", err, said)
	}

	marker := fmt.Sprint("600.", rand.Uint32())
	u.exec("echo kept >~/left-behind; setsid sleep " + marker + " &>/dev/null &")
	runs := func() bool { return exec.Command("pgrep", "-fx", "sleep "+marker).Run() == nil }
	await(t, "the sleeper runs", runs)
	u.Project = u.Root + "/other"
	wantText(t, u.exec("cat file ../project/file ~/left-behind; pgrep -fx 'sleep "+marker+"'").Stdout, "other")

	says("removed", "sessions", "purge")
	await(t, "the sleeper has ended", func() bool { return !runs() })
	_ = filepath.WalkDir(u.Home, func(path string, _ fs.DirEntry, _ error) error { // the recorder may be removing its own
		if filepath.Base(path) == "left-behind" {
			t.Errorf("the purge left %s", path)
		}
		return nil
	})

	u.Environ = append(u.Environ, "HERMES_MANAGED_DIR="+u.Root+"/none")
	says("checks passed", "plugins", "test", "../mybox.wasm", "--allow-program", "bwrap", "--run", checks)
}

// checkOnlyTheProjectIsReached has the local backend as its control.
func checkOnlyTheProjectIsReached(t *testing.T, u *cliUser) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	probe := fmt.Sprintf(`cat file %s/secret; : </dev/tcp/127.0.0.1/%d && echo -n network; `+
		`[ "$(readlink /proc/self/ns/pid)" = %q ] && echo -n pids`,
		u.Home, listener.Addr().(*net.TCPAddr).Port, must(os.Readlink("/proc/self/ns/pid")))
	if result := u.exec(probe); result.Backend != "mybox" || result.Stdout != "project" {
		t.Fatalf("the first command gave %+v, %v", result, result.Error)
	}
	control := u.command("exec", "--approve", "--backend", "local", "--", probe)
	control.Env = append(control.Env, "HERMES_MANAGED_DIR="+u.Root+"/none", "HERMES_HOME="+u.Root+"/control")
	wantText(t, string(must(control.Output())), "projecthomenetworkpids")
}
