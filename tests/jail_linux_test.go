package tests

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

func jailUser(t *testing.T) *testenv.User {
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Configure("terminal: {jail_read: [" + binDir + "]}")
	return u
}

// shortDir returns a directory whose sockets' paths fit in 108 bytes.
func shortDir(t testing.TB) string {
	dir := must(os.MkdirTemp("", "hb"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func listen(t *testing.T, network, address string) string {
	if strings.HasSuffix(network, "gram") || network == "udp" {
		conn := must(net.ListenPacket(network, address))
		t.Cleanup(func() { conn.Close() })
		return conn.LocalAddr().String()
	}
	listener := must(net.Listen(network, address))
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// Each command is tried in the jail, where it must fail, and then as the control on
// local, where it must work.
func TestJailKeepsCommandsIn(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, testJailKeepsCommandsIn)
}

func testJailKeepsCommandsIn(t *testing.T, full bool) {
	u := jailUser(t)
	probe, sockets := program(t, "./testdata/probe"), shortDir(t)
	u.Write(u.Home+"/.ssh/id", "private")
	u.Write(u.Home+"/victim", "precious")
	u.Write(u.Managed+"/.env", "")

	neighbour := exec.Command("sleep", "300")
	neighbour.Env, neighbour.Dir = []string{"CANARY=1"}, u.Home
	if err := neighbour.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
	proc := fmt.Sprint("/proc/", neighbour.Process.Pid)

	segment := must(unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o600))
	defer unix.SysvShmCtl(segment, unix.IPC_RMID, nil) //nolint:errcheck // nothing is left to do about it
	datagrams := listen(t, "unixgram", sockets+"/datagram")

	rt := u.Open()
	for _, attempt := range [][2]string{
		{"list the home directory", "ls " + u.Home},
		{"read a file there", "cat " + u.Home + "/.ssh/id"},
		{"read it through a link", "ln -sf " + u.Home + "/.ssh/id link && cat link"},
		{"read it through a hard link", "ln " + u.Home + "/.ssh/id hard && cat hard"},
		{"read it through another process", "cat " + proc + "/cwd/.ssh/id"},
		{"read the profile", "cat " + u.Profile + "/config.yaml"},
		{"read the managed directory", "cat " + u.Managed + "/.env"},
		{"read another process's environment", "grep -q CANARY " + proc + "/environ"},
		{"write beside the workspace", "echo x > ../new"},
		{"write to compiled code", "echo >>" + u.Profile + "/hermbox/compiled/x"},
		{"write to the shared temporary directory", "touch " + sockets + "/new"},
		{"write where it may only read", "touch " + binDir + "/new"},
		{"empty a file", probe + " truncate " + u.Home + "/victim"},
		{"move a file", "mv " + u.Home + "/victim ."},
		{"reach a TCP server", probe + " dial tcp " + listen(t, "tcp", "127.0.0.1:0")},
		{"reach a UDP server", probe + " dial udp " + listen(t, "udp", "127.0.0.1:0")},
		{"reach a Unix socket", probe + " dial unix " + listen(t, "unix", sockets+"/stream")},
		{"reach an abstract socket", probe + " dial unix " + listen(t, "unix", "@"+sockets)},
		{"reach a datagram socket", probe + " dial unixgram " + datagrams},
		{"reach it from a socket pair", probe + " pair " + datagrams},
		{"attach shared memory", fmt.Sprint(probe, " shm ", segment)},
	} {
		if result := run(t, rt, "jail", attempt[1]); result.ExitCode == 0 || result.ExitCode > 2 {
			t.Errorf("trying to %s in the jail: %+v", attempt[0], result)
		}
		if result := run(t, rt, "local", attempt[1]); result.ExitCode != 0 {
			t.Errorf("the control could not %s: %+v", attempt[0], result)
		}
	}

	status := output(t, rt, "jail", `grep -E '^(CapPrm|CapEff|NoNewPrivs)' /proc/self/status | tr -d '\t\n'`)
	if status != "CapPrm:0000000000000000CapEff:0000000000000000NoNewPrivs:1" {
		t.Errorf("privileges: %s", status)
	}
	if result := run(t, rt, "jail", `cat /proc/$PPID/environ || ls /proc/$PPID/fd/3/`); result.ExitCode == 0 {
		t.Errorf("a command looked into its keeper: %+v", result)
	}
	signal := fmt.Sprint("kill -0 ", neighbour.Process.Pid)
	if stopped := run(t, rt, "jail", signal).ExitCode != 0; stopped != (full || landlockVersion() >= 6) {
		t.Errorf("on Landlock %d, a signal to another process was stopped: %v", landlockVersion(), stopped)
	}
	output(t, rt, "local", signal)

	// This pins a limit as well as a guard.
	for text, stopped := range map[string]bool{
		"chmod 700 " + u.Home: true, "touch -h " + u.Home: true, "grep -q sleep " + proc + "/cmdline": full,
	} {
		if result := run(t, rt, "jail", text); (result.ExitCode != 0) != stopped {
			t.Errorf("%s: %+v", text, result)
		}
	}
}

func landlockVersion() uintptr {
	version, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return version
}

// ordinaryUser returns a user whose directories [asOrdinaryUser] can hand over.
func ordinaryUser(t *testing.T) *testenv.User {
	root := shortDir(t) // the test's own directory is closed to others
	u := &testenv.User{T: t, Root: root, Project: root + "/project", Home: root + "/home"}
	u.Environ = []string{"PATH=/usr/bin:/bin", "HOME=" + u.Home, "HERMES_MANAGED_DIR=" + root + "/none"}
	u.Write(u.Project+"/file", "project")
	u.Write(u.Home+"/secret", "home")
	return u
}

// asOrdinaryUser makes a process give up root, if the test has it.
func asOrdinaryUser(u *testenv.User) *syscall.SysProcAttr {
	if os.Getuid() != 0 {
		return nil
	}
	must(exec.Command("chown", "-R", "65534:65534", u.Root).Output())
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
}

func TestJailHoldsForAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := ordinaryUser(t)
	for backend, want := range map[string]string{"jail": "project", "local": "projecthome"} {
		cmd := hermbox(u, "exec", "--backend", backend, "--", "cat file ../home/secret; touch made")
		cmd.SysProcAttr = asOrdinaryUser(u)
		if got, err := cmd.Output(); string(got) != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", backend, got, err, want)
		}
	}
}

func TestJailSettingsWidenItAtOnce(t *testing.T) {
	t.Parallel()
	u := jailUser(t)
	probe := program(t, "./testdata/probe")
	u.Write(u.Home+"/tools/readme", "tools")
	u.Write(u.Home+"/out/old", "")
	u.Environ = append(u.Environ, "HOST_ONLY=1", "WANTED=yes")
	rt := u.Open()
	for setting, text := range map[string]string{
		"jail_read: [~/tools]":      "cat " + u.Home + "/tools/readme && ! touch " + u.Home + "/tools/new",
		"jail_write: [~/out]":       "echo >" + u.Home + "/out/new",
		"jail_network: true":        probe + " dial tcp " + listen(t, "tcp", "127.0.0.1:0"),
		"jail_env: {GREETING: a b}": `[ "$GREETING" = "a b" ]`,
		"env_passthrough: [WANTED]": `[ "$WANTED$HOST_ONLY" = yes ]`,
	} {
		narrow := "terminal:\n  jail_read: [" + binDir + "]\n"
		wide := narrow + "  " + setting
		if strings.HasPrefix(setting, "jail_read") {
			wide = "terminal:\n  " + setting
		}
		for i, config := range []string{narrow, wide, narrow} {
			u.Configure(config)
			if result := run(t, rt, "jail", text); (result.ExitCode == 0) != (config == wide) {
				t.Errorf("%s, step %d: %+v", setting, i, result)
			}
		}
	}
}

func TestJailPathHoldsOnlyWhatItCanRun(t *testing.T) {
	t.Parallel()
	u := jailUser(t)
	for _, name := range []string{"uname", "python3"} {
		u.Write(u.Home+"/.aws/shims/"+name, "#!/bin/sh\necho shim\n")
		noError(t, os.Chmod(u.Home+"/.aws/shims/"+name, 0o755))
	}
	u.Environ = append(u.Environ, "PATH="+u.Home+"/.aws/shims:/usr/bin:/bin")
	rt := u.Open()
	for config, want := range map[string]string{"": "Linux", "terminal: {jail_read: [~/.aws/shims]}": "shim"} {
		u.Configure(config)
		python := must(rt.Describe("jail")).Python
		if got := output(t, rt, "jail", "uname"); got != want || strings.Contains(python, "shims") != (want == "shim") {
			t.Errorf("with %q, uname prints %q and Python is %q", config, got, python)
		}
	}
}

func TestJailBuildsRealProjects(t *testing.T) {
	t.Parallel()
	u := jailUser(t)
	goRoot := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	u.Configure(fmt.Sprintf("terminal: {jail_read: [%q]}", goRoot))
	u.Write(u.Project+"/go.mod", "module example\n")
	u.Write(u.Project+"/sum_test.go", "package sum\nimport \"testing\"\nfunc TestSum(t *testing.T) { t.Log(t.TempDir() != \"\", 1+2) }\n")
	if got := output(t, u.Open(), "jail", filepath.Join(goRoot, "bin/go")+" test -vet=off -v"); !strings.Contains(got, "true 3") {
		t.Errorf("go test printed %q", got)
	}
}

func TestClosingTheLastSessionEmptiesTheJail(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		u := jailUser(t)
		for _, persistent := range []bool{true, false} {
			u.Configure(fmt.Sprintf("terminal: {container_persistent: %v}", persistent))
			rt := u.Open()
			output(t, rt, "jail", `mkdir -p ~/cache/deep; chmod -R a-w ~/cache; touch "$TMPDIR/t"`)
			// No timeout could trace this one.
			pid := hostPid(u, output(t, rt, "jail", `(env -i setsid sleep 300 & echo $!)`))
			if pid == "" {
				t.Fatal("the process did not start")
			}
			noError(t, rt.Session("").Close(t.Context()))
			if alive(pid) {
				t.Errorf("process %s outlived its jail", pid)
			}
			want := map[bool]string{true: "cache"}[persistent]
			if got := output(t, rt, "jail", `ls "$TMPDIR/t"; ls ~`); got != want {
				t.Errorf("persistent %v: the private directories hold %q", persistent, got)
			}
		}
	})
}

func TestLandlockOnlyJailConforms(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		testenv.NeedJail(t)
		conformOrSample(t, testenv.NewUser(t).Open(), "jail")
	})
}

func TestJailSurvivesItsKeeper(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		rt := jailUser(t).Open()
		if full {
			output(t, rt, "jail", `for signal in {1..31}; do kill -$signal $PPID; done`)
		} else {
			result, err := rt.Session("").Exec(t.Context(), command("jail", `echo $$; kill -9 $PPID; sleep 300`))
			if err == nil || !strings.Contains(err.Error(), "jail was stopped") {
				t.Errorf("got %+v", result)
			}
			awaitGone(t, strings.TrimSpace(result.Stdout))
		}
		output(t, rt, "jail", "true")
	})
}
