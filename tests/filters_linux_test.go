package tests

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/fakebackend"
	"github.com/hermbox/hermbox/runtime"
)

func TestSubstitutionIsKilledAtTheTimeoutIfHermboxDies(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"local", "duplex", "simple"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			transport, backend := abi.Transport(name), fakebackend.Name
			if name == "local" {
				transport, backend = abi.Duplex, name
			}
			r := newFakeRemote(t, transport)
			if root := os.Getenv("DOOMED_ROOT"); root != "" {
				r.fake = fakebackend.New(transport, root)
				doomed := command(backend, `: > >(cat; sleep 0.3; echo $BASHPID; sleep 300)`)
				doomed.Timeout, doomed.Stdout = 4*time.Second, os.Stdout
				must(r.rt().Session("").Exec(t.Context(), doomed))
				return
			}
			cmd := exec.Command(must(os.Executable()), "-test.run", t.Name())
			cmd.Env = []string{"DOOMED_ROOT=" + r.Root, "TMPDIR=" + r.Root, "PATH=" + os.Getenv("PATH")}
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
		})
	}
}

func TestSlowReaderBringsNoNoticeOfHeldOutput(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		for _, backend := range []string{"local", fakebackend.Name} {
			size := 0
			slowly := command(backend, `head -c 300000 /dev/zero`)
			slowly.Raw, slowly.Stdout = true, onWrite(func(p []byte) error {
				size += len(p)
				time.Sleep(time.Duration(len(p)) * 5 * time.Microsecond)
				return nil
			})
			result := must(r.rt().Session(backend).Exec(t.Context(), slowly))
			if size != 300000 || strings.Contains(strings.Join(result.Notices, "\n"), "still holds") {
				t.Errorf("%s: got %d bytes and %+v", backend, size, result)
			}
		}
	})
}

func TestCutConnectionDuringASubstitutionIsAnError(t *testing.T) {
	t.Parallel()
	r := newFakeRemote(t, abi.Duplex)
	result := r.exec(runtime.Command{
		Text: `: > >(cat; sleep 0.3; echo first; sleep 2; echo second)`,
		Stdout: onWrite(func([]byte) error {
			r.fake.Cut()
			return nil
		}),
	})
	if !failedWith(result, abi.Unreachable) {
		t.Errorf("got %+v", result)
	}
	r.awaitNothingLeft(t)
}
