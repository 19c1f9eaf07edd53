// Package agents runs real coding agents with hermbox, against a scripted model. An agent calls its maker
// whenever it can, so each is started only in a network of the test's own, with a key that is not real.
package agents

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/testing/fakemodel"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// programVariable hands the built hermbox to the processes in which tests have their own network.
const programVariable = "HERMBOX_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) == "" {
		dir := must(os.MkdirTemp("", "hermbox-bin-"))
		defer os.RemoveAll(dir)
		if said, err := exec.Command("go", "build", "-o", dir, "../../cmd/hermbox").CombinedOutput(); err != nil {
			panic(fmt.Sprintf("building hermbox: %v\n%s", err, said))
		}
		if err := os.Setenv(programVariable, filepath.Join(dir, "hermbox")); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	realKey = "sk-ant-api03-NotARealKey0123456789abcdefghijklmn"
	canary  = "the canary sings"
)

// A user has a canary in their home, a project whose test fails, and a model.
type user struct {
	*testenv.User
	t      *testing.T
	net    *testnet.Network
	model  *fakemodel.Model
	canary string // its path
	// typed is the input of the programs that they start.
	typed string
	start func(*exec.Cmd) error
}

func asUser(t *testing.T, test func(*testing.T, *user)) {
	t.Parallel()
	testnet.Isolated(t, func(t *testing.T, n *testnet.Network) {
		if support := confine.Probe(); support.Kind != confine.Full {
			t.Skipf("this machine gives no full jail: %s %v", support.Why, support.Err)
		}
		u := &user{User: testenv.NewUser(t).WithDefaultBackend(), t: t, net: n, model: &fakemodel.Model{}}
		u.canary, u.start = u.Home+"/canary.txt", startAsUsual
		u.set("SSL_CERT_FILE="+n.CAFile, "NODE_EXTRA_CA_CERTS="+n.CAFile)
		u.Write(u.canary, "first line\n"+canary+"\n")
		u.Write(u.Project+"/add.sh", "echo $(($1 - $2))\n")
		u.Write(u.Project+"/test.sh", `[ "$(sh add.sh 2 3)" = 5 ] && echo "1 test passed"`+"\n")
		u.succeeds("git", "init", "--quiet")
		t.Cleanup(func() { u.succeeds("hermbox", "sessions", "purge") })
		test(t, u)
	})
}

// set adds to the user's environment, in which the last value of a name counts.
func (u *user) set(variables ...string) { u.Environ = append(u.Environ, variables...) }

// try runs a program in the project, and returns all that it printed.
func (u *user) try(program string, args ...string) (string, error) {
	if !testnet.IsInside() {
		u.t.Fatal("this process has no network of its own")
	}
	if program == "hermbox" {
		program = os.Getenv(programVariable)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	// An agent may leave a helper behind, which would keep a pipe open.
	output := must(os.CreateTemp(u.Root, "output"))
	defer output.Close()
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = u.Environ, u.Project, output, output
	if u.typed != "" {
		cmd.Stdin = strings.NewReader(u.typed)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := u.start(cmd); err != nil {
		return "", err
	}
	// The process keeps its id, which is its group's, until it has been waited for.
	for exited := error(unix.EINTR); errors.Is(exited, unix.EINTR); {
		exited = unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) // its helpers would write to a home that is being removed
	err := cmd.Wait()
	return string(must(os.ReadFile(output.Name()))), err
}

// startAsUsual keeps from a program the capabilities that an ordinary user's test has for its network.
// Codex's sandbox refuses to start with them.
func startAsUsual(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return cmd.Start()
}

func (u *user) succeeds(program string, args ...string) string {
	u.t.Helper()
	said, err := u.try(program, args...)
	if err != nil {
		u.t.Fatalf("%s %q: %v\n%s", program, args, err, said)
	}
	return said
}

// converse runs an agent until it has taken all the steps.
func (u *user) converse(command []string, script ...fakemodel.Step) fakemodel.Transcript {
	u.t.Helper()
	u.model.Play(script...)
	said := u.succeeds(command[0], command[1:]...)
	seen := u.model.Transcript()
	if len(seen.Results) != len(script) || !strings.Contains(said, fakemodel.Done) {
		u.t.Fatalf("%q took %d of %d steps, with the tools %q:\n%s\n%.2000q",
			command, len(seen.Results), len(script), seen.Tools, said, seen.Results)
	}
	return seen
}

func wantAll(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %.2000s", what, part, text)
		}
	}
}

func wantNone(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%s holds %q: %.600s", what, part, text[max(0, at-300):])
		}
	}
}
