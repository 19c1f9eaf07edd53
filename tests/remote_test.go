//go:build linux

package tests

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A fakeRemote is a user with a fake backend. Its runtime opens at the first command.
type fakeRemote struct {
	*testenv.User
	fake *fakebackend.Backend
	rt   func() *runtime.Runtime
}

func newFakeRemote(t testing.TB, transport abi.Transport) *fakeRemote {
	r := &fakeRemote{User: testenv.NewUser(t)}
	r.fake = fakebackend.New(transport, r.Root)
	r.rt = sync.OnceValue(func() *runtime.Runtime { return r.Open(r.fake) })
	t.Cleanup(r.powerOff)
	return r
}

// powerOff ends what a cut connection left running, which would write to the folder as it is removed.
func (r *fakeRemote) powerOff() {
	for range 100 {
		left := r.processes()
		if len(left) == 0 {
			return
		}
		for pid := range left {
			if process, err := os.FindProcess(pid); err == nil {
				_ = process.Kill() // it may have ended
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func onFakeRemotes(t *testing.T, test func(t *testing.T, r *fakeRemote)) {
	t.Parallel()
	for _, transport := range []abi.Transport{abi.Duplex, abi.Simple} {
		t.Run(string(transport), func(t *testing.T) {
			t.Parallel()
			test(t, newFakeRemote(t, transport))
		})
	}
}

func (r *fakeRemote) exec(command runtime.Command) runtime.Result {
	command.Backend, command.Approved = fakebackend.Name, true
	result, _ := r.rt().Session("").Exec(r.T.Context(), command) // the result holds the error
	return result
}

func (r *fakeRemote) output(text string) string {
	r.T.Helper()
	result := r.exec(runtime.Command{Text: text})
	if result.ExitCode != 0 {
		r.T.Fatalf("%s: %+v, %v", text, result, result.Error)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

// processes returns the command line of each process in the sandbox, by pid.
func (r *fakeRemote) processes() map[int]string {
	found := map[int]string{}
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		if environ, _ := os.ReadFile(dir + "/environ"); strings.Contains(string(environ), "HOME="+r.fake.Home) {
			cmdline, _ := os.ReadFile(dir + "/cmdline")
			found[must(strconv.Atoi(filepath.Base(dir)))] = string(cmdline)
		}
	}
	return found
}

func (r *fakeRemote) awaitNothingLeft(t *testing.T) {
	t.Helper()
	await(t, "the sandbox has no process and no file", func() bool {
		return len(r.processes())+len(must(os.ReadDir(r.fake.Temp))) == 0
	})
}

type onWrite func([]byte) error

func (f onWrite) Write(p []byte) (int, error) { return len(p), f(p) }

func failedWith(result runtime.Result, kind abi.Kind) bool {
	return result.Error != nil && result.Error.Kind == kind
}

func TestRemoteConforms(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) { conform(t, r.rt(), fakebackend.Name) })
}

func TestRemoteLoginShells(t *testing.T) {
	t.Parallel()
	for transport, shells := range map[abi.Transport][]string{abi.Duplex: {"bash", "zsh", "fish", "tcsh"}, abi.Simple: {"bash", "zsh", "dash"}} {
		for _, shell := range shells {
			t.Run(string(transport)+"/"+shell, func(t *testing.T) {
				r := newFakeRemote(t, transport)
				r.fake.Login = "echo Welcome"
				var err error
				if r.fake.Shell, err = exec.LookPath(shell); err != nil {
					t.Skip(err)
				}
				if got := r.exec(runtime.Command{Text: `v=1; echo "$v"; cat`, Stdin: strings.NewReader("\x00\xff")}); got.Stdout != "1\n\x00\xff" {
					t.Errorf("%+v, %v", got, got.Error)
				}
			})
		}
	}
}

func TestRemoteEnvironmentIsTheSandboxsOwn(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		r.Write(r.Root+"/startup", "echo startup file")
		r.fake.Login = "trap '' INT PIPE; umask 027; export piece=a tag=b n=c LC_ALL=C.UTF-8 TMOUT=1 BASH_ENV=" + r.Root + "/startup"
		got := r.output(`echo $SANDBOX $piece $tag $n $LC_ALL; umask; sh -c 'kill -INT $$'; echo $?; sleep 1.2`)
		if want := "fake a b c C.UTF-8\n0027\n130"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRemoteSecretIsInNoArgumentAndNoFile(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		const secret = "canary-0123456789"
		r.Environ = append(r.Environ, "CI_TOKEN="+secret)
		r.Configure("terminal: {env_passthrough: [CI_TOKEN]}")
		var printed, arguments string
		r.exec(runtime.Command{Text: `export OTHER=1; printenv CI_TOKEN; sleep 2`, Raw: true, Stdout: onWrite(func(p []byte) error {
			printed, arguments = printed+string(p), fmt.Sprint(r.processes())
			return nil
		})})
		if printed != secret+"\n" || !strings.Contains(arguments, "bash") || strings.Contains(arguments, secret) {
			t.Errorf("printed %q, with processes %q", printed, arguments)
		}
		_ = filepath.WalkDir(r.Root, func(path string, _ fs.DirEntry, _ error) error {
			if text, _ := os.ReadFile(path); strings.Contains(string(text), secret) {
				t.Errorf("%s holds the secret", path)
			}
			return nil
		})
	})
}

func TestRemoteShortCommandsCostOneExecute(t *testing.T) {
	t.Parallel()
	// Reading the login environment is one more command.
	for transport, want := range map[abi.Transport]int64{abi.Duplex: 1, abi.Simple: 4} {
		r := newFakeRemote(t, transport)
		for range 3 {
			r.output("echo hi")
		}
		r.rt().Close()
		if got, running := r.fake.Executes.Load(), r.fake.Running.Load(); got != want || running != 0 {
			t.Errorf("%s: three commands took %d calls, of which %d go on", transport, got, running)
		}
		r.awaitNothingLeft(t)
	}
}

func TestRemoteCommandsRunFiftyAtOnce(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Duplex)
	var calls sync.WaitGroup
	for i := range 50 {
		calls.Go(func() {
			// None ends until all have begun.
			text := fmt.Sprintf(`: >~/%d; until set -- ~/*; (($# == 50)); do sleep 0.2; done; echo %[1]d`, i)
			if got := r.exec(runtime.Command{Text: text, Timeout: time.Minute}); got.Stdout != fmt.Sprintln(i) {
				t.Errorf("%+v, %v", got, got.Error)
			}
		})
	}
	calls.Wait()
	await(t, "few runners are left", func() bool { return r.fake.Running.Load() < 10 })
}

func TestRemoteRunnerThatDiedIdleIsReplaced(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Duplex)
	signal := func(signal syscall.Signal, program string) func() {
		return func() {
			for pid, cmdline := range r.processes() {
				if strings.Contains(cmdline, program) {
					_ = syscall.Kill(pid, signal) // it may have ended
				}
			}
		}
	}
	cut := func() {
		r.fake.Cut()
		await(t, "the cut has reached the runner", func() bool { return r.fake.Running.Load() == 0 })
	}
	faults := []func(){cut, signal(syscall.SIGKILL, ""), signal(syscall.SIGKILL, "cat"), signal(syscall.SIGKILL, "__hermbox_text"), signal(syscall.SIGSTOP, "")}
	defer signal(syscall.SIGCONT, "")()
	for i, fault := range faults {
		r.output("true")
		r.output("true")
		await(t, "a shell is waiting", func() bool { return strings.Contains(fmt.Sprint(r.processes()), "__hermbox_text") })
		fault()
		if got := r.output(`echo >>~/runs; wc -l <~/runs`); got != fmt.Sprint(i+1) {
			t.Fatalf("after fault %d, commands have run %s times", i, got)
		}
	}
}

func TestRemoteVanishedSandboxIsCreatedAgain(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		r.output("true")
		r.fake.Vanish()
		got := r.exec(runtime.Command{Text: "cat", Stdin: strings.NewReader("all of it")})
		if got.Stdout != "all of it" || r.fake.Creates.Load() != 2 || !strings.Contains(fmt.Sprint(got.Notices), "vanished") {
			t.Errorf("%+v, %v", got, got.Error)
		}
	})
}

func TestRemoteLossMidCommandKeepsOutputAndTimeout(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		var pid string
		got := r.exec(runtime.Command{Timeout: 4 * time.Second, Text: `echo >>~/runs; setsid sleep 300 & echo $!; wait`, Stdout: onWrite(func(p []byte) error {
			pid = strings.TrimSpace(string(p))
			r.fake.Vanish()
			return nil
		})})
		if !failedWith(got, abi.Unreachable) || !alive(pid) || string(must(os.ReadFile(r.fake.Home+"/runs"))) != "\n" {
			t.Fatalf("%+v, %v, with output %q", got, got.Error, pid)
		}
		awaitGone(t, pid)

		// A restart of the sandbox leaves files with no process to remove them.
		for pid := range r.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		}
		await(t, "stale files are swept", func() bool { return r.output("true") == "" && len(must(os.ReadDir(r.fake.Temp))) == 0 })
	})
}

// lossy loses the reply to every other request.
type lossy struct {
	*fakebackend.Backend
	requests *atomic.Int64
}

func (l lossy) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	exitCode, err := l.Backend.Execute(ctx, sandbox, command)
	if n := l.requests.Add(1); n%2 == 0 && n < 10 {
		return 0, abi.Errorf(abi.Unreachable, "bad gateway")
	}
	return exitCode, err
}

func TestRemoteLostRepliesLoseNoBytes(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Simple)
	r.output("true") // the login environment is read
	r.rt = sync.OnceValue(func() *runtime.Runtime { return r.Open(lossy{r.fake, new(atomic.Int64)}) })
	var want, got strings.Builder
	for i := range 70_000 {
		fmt.Fprintln(&want, i)
	}
	result := r.exec(runtime.Command{Text: "cat", Stdin: strings.NewReader(want.String()), Stdout: &got})
	if result.ExitCode != 0 || got.String() != want.String() {
		t.Errorf("%d bytes came back as %d: %v", want.Len(), got.Len(), result.Error)
	}
}

func TestRemoteDiskUseIsBoundedAndPrivate(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Simple)
	var peak int64
	got := r.exec(runtime.Command{Text: "head -c 8M /dev/zero", Stdin: io.LimitReader(must(os.Open("/dev/zero")), 8<<20), Stdout: onWrite(func([]byte) error {
		var total int64
		for _, path := range must(filepath.Glob(r.fake.Temp + "/*/*")) {
			if info, err := os.Stat(path); err == nil {
				total += info.Size()
			}
			if info, err := os.Stat(filepath.Dir(path)); err == nil && info.Mode().Perm() != 0o700 {
				t.Errorf("the spool's mode is %v", info.Mode())
			}
		}
		peak = max(peak, total)
		return nil
	})})
	if got.StdoutBytes != 8<<20 || peak == 0 || peak > 2<<20 {
		t.Errorf("%d bytes of output took %d in the sandbox: %v", got.StdoutBytes, peak, got.Error)
	}
	r.rt().Close()
	r.awaitNothingLeft(t)
}

func TestRemoteWithoutBashOrTemp(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		r.fake.Path = t.TempDir()
		r.fake.Login = "export TMPDIR=/absent"
		link := func(tools ...string) {
			for _, tool := range tools {
				if err := os.Symlink(must(exec.LookPath(tool)), r.fake.Path+"/"+tool); err != nil {
					t.Fatal(err)
				}
			}
		}
		link("sh", "cat", "grep", "sleep", "base64", "dd", "tail", "wc", "mkdir", "mv", "rm")
		if got := r.exec(runtime.Command{Text: "true"}); !failedWith(got, abi.Unsupported) || !strings.Contains(got.Error.Message, "lacks bash") {
			t.Errorf("%+v, %v", got, got.Error)
		}
		link("bash")
		if got := r.exec(runtime.Command{Text: "echo up; sleep 300", Timeout: 2 * time.Second}); got.Status != runtime.StatusTimeout || got.Stdout != "up\n" {
			t.Errorf("%+v, %v", got, got.Error)
		}
	})
}

func TestRemoteSlowStartNeverRunsTheCommandLate(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Duplex)
	r.fake.Delay = time.Minute
	if got := r.exec(runtime.Command{Text: "touch ~/ran", Timeout: time.Second}); !failedWith(got, abi.LimitExceeded) {
		t.Errorf("%+v, %v", got, got.Error)
	}
	r.rt().Close()
	if _, err := os.Stat(r.fake.Home + "/ran"); err == nil || r.fake.Running.Load() != 0 {
		t.Error("the command ran, or still may")
	}
}

func TestRemoteCommandEndsWhenItsOutputCannotBeWritten(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		got := r.exec(runtime.Command{Text: "yes", Stdout: onWrite(func([]byte) error { return errors.New("disk full") })})
		if got.Error == nil || !strings.Contains(got.Error.Message, "disk full") {
			t.Errorf("%+v, %v", got, got.Error)
		}
		r.rt().Close()
		r.awaitNothingLeft(t)
	})
}

func TestRemoteBackgroundChildOutlivesTheRuntime(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		r.output(`cd; (until [ -e go ]; do sleep 0.05; done; head -c 3000000 /dev/zero && head -c 3000000 /dev/zero >&2 && touch printed) &`)
		r.rt().Close()
		r.Write(r.fake.Home+"/go", "")
		r.awaitNothingLeft(t)
		if _, err := os.Stat(r.fake.Home + "/printed"); err != nil {
			t.Error(err)
		}
	})
}

// The test program runs itself as the hermbox that is killed.
func TestRemoteTimeoutHoldsIfHermboxDies(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		if root := os.Getenv("DOOMED_ROOT"); root != "" {
			r.fake = fakebackend.New(r.fake.Manifest().Transport, root)
			r.exec(runtime.Command{Text: `trap '' TERM; setsid sleep 300 & echo $!; wait`, Timeout: 4 * time.Second, Stdout: os.Stdout})
			return
		}
		r.outliveHermbox(t)
	})
}

// outliveHermbox runs the test again with DOOMED_ROOT set, and kills that process once it has printed
// a pid. That must live on until its timeout, and no longer.
func (r *fakeRemote) outliveHermbox(t *testing.T, env ...string) {
	cmd := exec.Command(must(os.Executable()), "-test.run", t.Name())
	cmd.Env = append([]string{"DOOMED_ROOT=" + r.Root, "TMPDIR=" + r.Root}, env...)
	stdout := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if !alive(pid) {
		t.Errorf("%q was killed before its timeout", pid)
	}
	awaitGone(t, pid)
	for pid := range r.processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a spool would wait a minute more
	}
}

func BenchmarkRemote(b *testing.B) {
	for _, transport := range []abi.Transport{abi.Duplex, abi.Simple} {
		b.Run(string(transport), func(b *testing.B) {
			r := newFakeRemote(b, transport)
			compare(b, func() { r.output("/bin/true") }, func() { succeed(b, exec.Command("bash", "-c", "/bin/true")) })
		})
	}
}

func BenchmarkRemoteBulk(b *testing.B) {
	for transport, size := range map[abi.Transport]int64{abi.Duplex: 200 << 20, abi.Simple: 4 << 20} {
		for _, direction := range []string{"out", "in"} {
			b.Run(string(transport)+"/"+direction, func(b *testing.B) {
				r, zero := newFakeRemote(b, transport), must(os.Open("/dev/zero"))
				defer zero.Close()
				b.SetBytes(size)
				for b.Loop() {
					command := runtime.Command{Text: fmt.Sprintf("head -c %d /dev/zero", size), Stdout: io.Discard, Raw: true}
					if direction == "in" {
						command = runtime.Command{Text: "cat >/dev/null", Stdin: io.LimitReader(zero, size)}
					}
					if got := r.exec(command); got.ExitCode != 0 {
						b.Fatal(got.Error)
					}
				}
			})
		}
	}
}
