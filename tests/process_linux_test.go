package tests

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// await waits for something that must happen, for far longer than it should take.
func await(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func awaitGone(t *testing.T, pid string) {
	t.Helper()
	if pid == "" {
		t.Fatal("there is no process to wait for")
	}
	await(t, "process "+pid+" is gone", func() bool { return !alive(pid) })
}

// hostPid returns this machine's number for a process that a command of the user's knows by pid.
// It is empty if there is none.
func hostPid(u *testenv.User, pid string) string {
	for _, process := range must(filepath.Glob("/proc/[0-9]*")) {
		status, _ := os.ReadFile(process + "/status")
		cwd, _ := os.Readlink(process + "/cwd")
		if regexp.MustCompile(`(?m)^NSpid:.*\t`+pid+`$`).Match(status) && cwd == u.Project {
			return filepath.Base(process)
		}
	}
	return ""
}

func onThisMachine(t *testing.T, test func(t *testing.T, u *testenv.User, backend string)) {
	for _, backend := range []string{"local", "jail"} {
		t.Run(backend, func(t *testing.T) {
			if backend == "jail" {
				testenv.NeedJail(t)
			}
			t.Parallel()
			test(t, testenv.NewUser(t), backend)
		})
	}
}

// signalled starts a command that has a child, sends hermbox a signal, and returns the child's pid.
func signalled(u *testenv.User, signal os.Signal, args ...string) (pid string, exitCode int) {
	cmd := hermbox(u, append(append([]string{"exec"}, args...), "--", `trap '' TERM; setsid sleep 300 & echo $!; wait`)...)
	stdout := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		u.T.Fatal(err)
	}
	if pid = hostPid(u, strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))); pid == "" {
		u.T.Error("the child was not found")
	}
	_ = cmd.Process.Signal(signal)
	_ = cmd.Wait()
	return pid, cmd.ProcessState.ExitCode()
}

func TestTimeoutHoldsIfHermboxDies(t *testing.T) {
	onThisMachine(t, func(t *testing.T, u *testenv.User, backend string) {
		// The control, whose timeout is far off, shows that hermbox's death alone kills nothing.
		control, _ := signalled(u, syscall.SIGKILL, "--backend", backend, "--timeout", "100")
		pid, _ := signalled(u, syscall.SIGKILL, "--backend", backend, "--timeout", "3")
		awaitGone(t, pid)
		if !alive(control) {
			t.Error("a command was killed before its timeout")
		}
		output(t, u.Open(), "local", "kill -9 "+control)
	})
}

func TestInterruptKillsAndGives130(t *testing.T) {
	onThisMachine(t, func(t *testing.T, u *testenv.User, backend string) {
		if pid, exitCode := signalled(u, os.Interrupt, "--backend", backend); exitCode != 130 || alive(pid) {
			t.Errorf("exit code %d; the child lives: %v", exitCode, alive(pid))
		}
	})
}

func TestBackgroundChildOutlivesTheProgram(t *testing.T) {
	onThisMachine(t, func(t *testing.T, u *testenv.User, backend string) {
		exec := func(text string) string {
			return string(must(hermbox(u, "exec", "--backend", backend, "--timeout", "60", "--", text).Output()))
		}
		pid := strings.TrimSpace(exec(`(until [ -e go ]; do sleep 0.05; done; head -c 1000000 /dev/zero && touch printed; exec sleep 300) & echo $!`))
		onHost := hostPid(u, pid)
		if got := exec(`touch go; until [ -e printed ]; do sleep 0.05; done; kill ` + pid); got != "" {
			t.Errorf("a later run printed %d bytes", len(got))
		}
		awaitGone(t, onHost)
	})
}

func TestMemoryIsBoundedWhateverIsPrinted(t *testing.T) {
	onThisMachine(t, func(t *testing.T, u *testenv.User, backend string) {
		u.Write(u.Profile+"/.env", "SOME_API_KEY=yyyyyyyyyyyyyyyy\n")
		must(hermbox(u, "exec", "--backend", backend, "--", "true").Output()) // compiling takes memory of its own
		for _, flag := range []string{"--json", "--json=false"} {
			os.Remove(u.Project + "/printed")
			cmd := hermbox(u, "exec", "--backend", backend, "--stdin", flag, "--", "yes | head -c 300M; touch printed; cat")
			stdin := must(cmd.StdinPipe())
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			await(t, "all is printed", func() bool { _, err := os.Stat(u.Project + "/printed"); return err == nil })
			_, status, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))), "VmHWM:")
			stdin.Close()
			if peak := must(strconv.Atoi(strings.Fields(status)[0])) >> 10; cmd.Wait() != nil || peak > 100 {
				t.Errorf("%s: %v, with %d MiB at the peak", flag, cmd.ProcessState, peak)
			}
		}
	})
}

func TestResidentProcessLeaksNoDescriptors(t *testing.T) {
	testenv.NeedJail(t)
	rt := testenv.NewUser(t).Open()
	openAfter := func(rounds int) int {
		for range rounds {
			output(t, rt, "local", "echo; echo >&2")
			output(t, rt, "jail", "echo; echo >&2")
		}
		return len(must(os.ReadDir("/proc/self/fd")))
	}
	if early, late := openAfter(1), openAfter(50); late > early+2 {
		t.Errorf("%d descriptors became %d", early, late)
	}
}
