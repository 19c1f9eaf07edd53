package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/docker"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// onEveryTransport gives a test a user of the built program, whose session "work" is in an empty directory.
func onEveryTransport(t *testing.T, test func(t *testing.T, a author, backend string)) {
	t.Parallel()
	backends := []string{"local", "jail", "docker", "ssh"}
	if testenv.Thorough() {
		backends = append(backends, "daytona") // it is slow, since each run loads the plugin
	}
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			test(t, userOn(t, backend), backend)
		})
	}
}

func userOn(t *testing.T, backend string) (a author) {
	switch backend {
	case "docker":
		a.User = newDockerUser(t).User
	case "ssh":
		a.User = newSSHUser(t).User
	case "daytona":
		c, _ := onDaytona(t)
		a.User = c.User
	default:
		if backend == "jail" {
			testenv.NeedJail(t)
		}
		a.User = testenv.NewUser(t)
	}
	a.Environ = append(a.Environ, "TERMINAL_ENV="+backend)
	a.work(`cd "$(mktemp -d ~/work.XXXXXX)"`)
	t.Cleanup(func() { _ = hermbox(a.User, "sessions", "purge").Run() }) // a test may have changed the settings
	return a
}

// work runs a command that must succeed in the session "work".
func (a author) work(text string) string {
	a.T.Helper()
	return a.hermbox("exec", "--session", "work", "--approve", "--timeout", "60", "--", text)
}

const (
	// replacesDoc ignores TERM, so it has time to act on an end of file.
	replacesDoc = `trap '' TERM; echo $$ >pid; cat >part; mv part doc`
	awaitsPart  = `until grep -qs new part; do sleep 0.05; done`
	showsDoc    = `while grep -qs '^State:.[^Z]' /proc/$(cat pid)/status; do sleep 0.05; done; cat doc; rm -f part`
)

func TestInputCutByASignalReplacesNothing(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, a author, backend string) {
		timeout := "100"
		if backend == "daytona" {
			timeout = "10" // a simple backend has no connection whose end the sandbox could see
		}
		a.work(`echo old >doc`)
		for _, test := range []struct {
			signal syscall.Signal
			want   string
		}{{syscall.SIGKILL, "old"}, {syscall.SIGINT, "old"}, {0, "new"}} {
			cmd := hermbox(a.User, "exec", "--session", "work", "--stdin", "--timeout", timeout, "--", replacesDoc)
			stdin := must(cmd.StdinPipe())
			noError(t, cmd.Start(), errorOf(io.WriteString(stdin, "new\n")))
			a.work(awaitsPart)
			noError(t, cmd.Process.Signal(test.signal))
			if test.signal == 0 {
				stdin.Close()
			}
			_ = cmd.Wait()
			if got := a.work(showsDoc); got != test.want {
				t.Errorf("after %v the file holds %q", test.signal, got)
			}
		}
	})
}

// cutInput cuts a link while a command waits for the rest of its input.
func cutInput(t *testing.T, exec func(runtime.Command) runtime.Result, cut func()) {
	wantOutput(t, exec(runtime.Command{Text: `cd "$(mktemp -d ~/work.XXXXXX)"; echo old >doc`}), "")
	stdin, source := io.Pipe()
	defer source.Close()
	done := make(chan runtime.Result, 1)
	go func() {
		done <- exec(runtime.Command{Text: replacesDoc, Stdin: io.MultiReader(strings.NewReader("new\n"), stdin)})
	}()
	wantOutput(t, exec(runtime.Command{Text: awaitsPart}), "")
	cut()
	wantFailure(t, <-done, abi.Unreachable, "during the command")
	wantOutput(t, exec(runtime.Command{Text: showsDoc, Timeout: time.Minute}), "old")
}

func TestInputCutWithTheLinkReplacesNothing(t *testing.T) {
	t.Parallel()
	on := func(rt *runtime.Runtime) func(runtime.Command) runtime.Result {
		return func(command runtime.Command) runtime.Result {
			command.Approved = true
			result, _ := rt.Session("").Exec(t.Context(), command) // the result holds the error
			return result
		}
	}
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		u := newSSHUser(t)
		cutInput(t, on(u.rt), u.viaRelay("").Cut)
	})
	t.Run("docker", func(t *testing.T) {
		t.Parallel()
		u := newDockerUser(t)
		relay := testhost.NewRelay(t, "unix", u.engine.Socket)
		u.Environ = append(u.Environ, "DOCKER_HOST=tcp://"+relay.Address)
		cutInput(t, on(u.Open(docker.New())), relay.Cut)
	})
}

func TestInputCutWithAnUploadReplacesNothing(t *testing.T) {
	t.Parallel()
	a := userOn(t, "docker")
	dir := a.work(`echo old >doc; pwd`)
	s := serve(a.User)
	for request, body := range map[string]string{
		"PUT /v1/files?path=" + dir + "/doc": "new",
		"POST /v1/exec":                      `{"session": "work", "command": "cat >doc", "stdin": "new"}`,
	} {
		for missing, want := range []string{"new", "old"} {
			conn := must(net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))).(*net.TCPConn)
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s",
				request, conn.RemoteAddr(), s.Token, len(body)+missing, body)
			if missing > 0 {
				noError(t, conn.CloseWrite())
			}
			answer := must(io.ReadAll(conn))
			conn.Close()
			if got := a.work(`cat doc; echo old >doc`); got != want {
				t.Errorf("%s, short of %d bytes: the file holds %q, after %s", request, missing, got, answer)
			}
		}
	}
}

// A sandbox's dd may be BusyBox's, or know only the operands of POSIX.
func TestInputWithOtherKindsOfDD(t *testing.T) {
	t.Parallel()
	for _, unknown := range []string{"count_bytes", "iflag"} {
		r := newFakeRemote(t, abi.Duplex)
		r.Write(r.Root+"/bin/dd", fmt.Sprintf("#!/bin/sh\ncase $* in *%s*) exit 1;; esac\nexec %s \"$@\"\n", unknown, must(exec.LookPath("dd"))))
		noError(t, os.Chmod(r.Root+"/bin/dd", 0o755))
		r.fake.Path = r.Root + "/bin:" + r.fake.Path
		want := strings.Repeat("0\n\x00\xff", 50_000)
		var got strings.Builder
		if result := r.exec(runtime.Command{Text: "cat", Stdin: strings.NewReader(want), Stdout: &got}); got.String() != want {
			t.Errorf("without %s, %d bytes came back as %d: %v", unknown, len(want), got.Len(), result.Error)
		}
	}
}

func TestRemoteWithoutDevFD(t *testing.T) {
	if err := exec.Command("unshare", "--mount", "true").Run(); err != nil {
		t.Skip("no mount namespace can be made: ", err)
	}
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		r.fake.Shell = r.Root + "/shell"
		r.Write(r.fake.Shell, `#!/bin/sh
			exec unshare --mount sh -c 'mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && exec sh "$@"' sh "$@"`)
		noError(t, os.Chmod(r.fake.Shell, 0o755))
		wantOutput(t, r.exec(runtime.Command{Text: `ls /dev; cat`, Stdin: strings.NewReader("input")}), "null\ninput")
		wantOutput(t, r.exec(runtime.Command{Text: `cat <(echo control) || echo no`}), "no")

		got := r.exec(runtime.Command{Text: `setsid sleep 300 & echo $!; wait`, Timeout: 3 * time.Second})
		if pid := strings.TrimSpace(got.Stdout); got.Status != runtime.StatusTimeout || pid == "" || alive(pid) {
			t.Errorf("%+v, %v", got, got.Error)
		}

		id := r.exec(runtime.Command{Text: `echo up; touch ~/up; sleep 300`, Background: true}).Job
		r.output(`until [ -e ~/up ]; do sleep 0.05; done`)
		must(r.rt().KillJob(t.Context(), id))
		var log strings.Builder
		if job := must(r.rt().JobLog(t.Context(), id, &log, false)); job.State != "killed" || log.String() != "up\n" {
			t.Errorf("%+v printed %q", job, &log)
		}
	})
}
