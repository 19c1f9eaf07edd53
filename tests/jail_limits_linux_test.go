package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A limitedUser runs the built program under limits that a test chooses. Every command here is bounded without them.
type limitedUser struct {
	*testenv.User
	attr *syscall.SysProcAttr
	full bool // the kind of jail
}

// The limits are tried in both kinds of jail, as an ordinary user and, if possible, as root. This machine may or may
// not delegate a cgroup; TestOldKernel has both.
func TestJailLimits(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	names := []string{"user"}
	if os.Getuid() == 0 {
		names = append(names, "root")
	}
	jailkind.Both(t, func(t *testing.T, full bool) {
		for _, name := range names {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				u := newLimitedUser(t, name == "root")
				u.full = full
				u.subtest("defaults", testDefaultLimits)
				u.subtest("memory", testMemoryLimit)
				u.subtest("memory that outlasts its process", testLastingMemory)
				u.subtest("processes", testProcessLimit)
				u.subtest("background", testLimitInTheBackground)
			})
		}
	})
}

func newLimitedUser(t *testing.T, root bool) limitedUser {
	u := limitedUser{User: ordinaryUser(t)}
	u.Profile = u.Home + "/.hermes"
	noError(t, os.WriteFile(u.Project+"/hog", must(os.ReadFile(program(t, "../internal/testing/hog"))), 0o755))
	u.limit(0, 0)
	if !root {
		u.attr = asOrdinaryUser(u.User)
	}
	return u
}

// subtest gives a test a new jail in the same profile, which has compiled the plugin.
func (u limitedUser) subtest(name string, test func(*testing.T, limitedUser)) {
	u.T.(*testing.T).Run(name, func(t *testing.T) {
		user := *u.User
		user.T, u.User = t, &user
		defer func() {
			u.limit(0, 0)
			noError(t, u.hermbox("sessions", "close", "--all", "default").Run())
		}()
		test(t, u)
	})
}

func (u limitedUser) hermbox(args ...string) *exec.Cmd {
	cmd := hermbox(u.User, args...)
	cmd.SysProcAttr = u.attr
	return cmd
}

func (u limitedUser) limit(memory, processes int) {
	u.Configure(fmt.Sprintf("terminal: {backend: jail, jail_memory: %d, jail_processes: %d}", memory, processes))
}

func (u limitedUser) run(text string) (result runtime.Result) {
	u.T.Helper()
	output, _ := u.hermbox("exec", "--json", "--approve", "--", text).Output() // the result has the status
	if err := json.Unmarshal(output, &result); err != nil {
		u.T.Fatalf("%s: %v\n%s", text, err, output)
	}
	return result
}

// passes runs a command that must meet no limit.
func (u limitedUser) passes(text string) string {
	u.T.Helper()
	result := u.run(text)
	if result.ExitCode != 0 || strings.Contains(strings.Join(result.Notices, ""), "limit") {
		u.T.Errorf("%s: %+v", text, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// meets runs a command that must fail, with a notice that holds each of the words.
func (u limitedUser) meets(text string, words ...string) {
	u.T.Helper()
	result := u.run(text)
	for _, word := range words {
		if result.ExitCode == 0 || !strings.Contains(strings.Join(result.Notices, "\n"), word) {
			u.T.Errorf("%s: no failure with %q in %+v", text, word, result)
		}
	}
}

// startBystander starts a small server, and returns a command that fails if that has gone.
func (u limitedUser) startBystander() string {
	return "kill -0 " + u.passes("./hog private 4 5m >/dev/null 2>&1 & echo $!")
}

func testMemoryLimit(_ *testing.T, u limitedUser) {
	// Each holds its memory for $T.
	hogs := []string{
		"./hog private 200 $T", "./hog untraceable 120 $T", "./hog shared 120 $T", "./hog memfd 120 $T",
		"./hog private 60 $T & A=$!; ./hog private 60 $T & wait -n $A $!; S=$?; kill $A $!; wait; exit $S",
	}
	if u.full {
		hogs = append(hogs, "./hog sysv 120 $T && ipcrm --all=shm",
			"head -c 40M /dev/zero >/dev/shm/a; ./hog private 70 $T; S=$?; rm /dev/shm/a; exit $S")
	}
	bystander := u.startBystander()
	for _, hog := range hogs {
		u.limit(400, 0)
		u.passes("T=0.2s; " + hog)
		u.limit(100, 0)
		u.meets("T=30s; "+hog, "100 MB", "terminal.jail_memory")
	}
	u.passes("./hog reserved 400 0.2s")
	u.passes(`perl -e 'vec($x, 40<<20, 8) = 1; fork or sleep 1, exit for 1..10; 1 while wait > 0'`) // pages in common
	u.passes(bystander)
}

// No killing frees these.
func testLastingMemory(t *testing.T, u limitedUser) {
	const fill = "head -c 150M /dev/zero >/dev/shm/a"
	if !u.full {
		// Nothing would count them, so there must be none.
		u.passes("! mktemp -p /dev/shm && ! ipcmk -M 4096")
		return
	}
	u.limit(400, 0)
	bystander := u.startBystander()
	u.passes("./hog sysv-detached 150 0.2s && ipcrm --all=shm && " + fill)
	u.limit(100, 0)
	u.passes("sleep 0.2; rm /dev/shm/a")
	u.limit(101, 0)
	u.meets(fill, "/dev/shm is full", "terminal.jail_memory")
	u.passes("rm /dev/shm/a")

	result := u.run(`./hog sysv-detached 150 0s
		for i in {1..300}; do (($(wc -l </proc/sysvipc/shm) < 26)) && exit; sleep 0.1; done; exit 9`)
	if result.ExitCode != 0 || !strings.Contains(strings.Join(result.Notices, ""), "System V") {
		t.Errorf("segments that nothing has attached: %+v", result)
	}
	u.passes(bystander)
}

func testProcessLimit(_ *testing.T, u limitedUser) {
	bystander := u.startBystander()
	for _, hog := range []string{
		"./hog threads 100 $T",
		"for i in {1..100}; do sleep $T & done; wait",
		"for i in {1..100}; do setsid sleep $T & done; wait",
		"for i in {1..100}; do (sleep $T &); done; sleep $T; sleep $T",
	} {
		u.limit(0, 300)
		u.passes("T=0.3s; " + hog)
		u.limit(0, 50)
		u.meets("T=30s; "+hog, "50 processes", "terminal.jail_processes")
	}
	u.passes("for i in {1..200}; do /bin/true; done; " + bystander)
}

func testLimitInTheBackground(t *testing.T, u limitedUser) {
	u.limit(100, 0)
	u.passes("mkfifo go ended; (read <go; ./hog private 200 30s; echo $? >ended) >/dev/null 2>&1 &")
	if t.Failed() {
		return // nothing would read the pipe
	}
	noError(t, os.WriteFile(u.Project+"/go", []byte("\n"), 0))
	if status := string(must(os.ReadFile(u.Project + "/ended"))); status != "137\n" {
		t.Errorf("with no command running, the hog ended with %q", status)
	}
	u.meets("false", "terminal.jail_memory")
	u.passes("true")
}

func testDefaultLimits(t *testing.T, u limitedUser) {
	u.passes("./hog private 300 0s && ./hog threads 300 0s")
	got := u.passes("cat /proc/self/oom_score_adj /proc/$PPID/oom_score_adj; " +
		"[ $(ulimit -Hu) != unlimited ] && ulimit -v")
	if want := "1000\n" + string(must(os.ReadFile("/proc/self/oom_score_adj"))) + "unlimited"; got != want {
		t.Errorf("the scores of a command and its keeper, and the limit on address space: %q, want %q", got, want)
	}
	u.limit(-1, 0)
	if result := u.run("true"); result.Error == nil || !strings.Contains(result.Error.Message, "jail_memory") {
		t.Errorf("a negative limit: %+v", result)
	}
}

func TestJailRunsJavaUnderSmallLimits(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	if _, err := exec.LookPath("javac"); err != nil {
		t.Skip("no JDK is installed")
	}
	u := testenv.NewUser(t)
	u.Configure("terminal: {jail_memory: 256, jail_processes: 200}")
	u.Write(u.Project+"/Hello.java",
		`class Hello { public static void main(String[] a) { System.out.print("hello"); } }`)
	if got := output(t, u.Open(), "jail", "java Hello.java"); got != "hello" {
		t.Errorf("got %q", got)
	}
}
