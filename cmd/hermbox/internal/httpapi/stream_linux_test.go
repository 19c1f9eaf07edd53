package httpapi

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

const untilTold = "until [ -e told ]; do sleep 0.02; done"

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// pidNamespace follows a pid in a command's output, since a jail has numbers of its own.
const pidNamespace = " $(readlink /proc/self/ns/pid)"

// pid returns this machine's number for the process that a command names first.
func (s stream) pid() string {
	line, _, _ := strings.Cut(string(s.next().Stdout), "\n")
	pid, namespace, _ := strings.Cut(line, " ")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		status, _ := os.ReadFile(process + "/status")
		own, _ := os.Readlink(process + "/ns/pid")
		if own == namespace && strings.Contains(string(status), "\t"+pid+"\nNSpgid:") {
			return filepath.Base(process)
		}
	}
	panic("there is no process " + line)
}

func onBackends(t *testing.T, test func(t *testing.T, backend string)) {
	for _, backend := range []string{"local", "jail", fakebackend.Name} {
		t.Run(backend, func(t *testing.T) {
			if backend == "jail" {
				testenv.NeedJail(t)
			}
			test(t, backend)
		})
	}
}

func TestOutputComesAsItIsWritten(t *testing.T) {
	t.Parallel()
	f := start(t)
	s := f.stream(object{"command": "echo first; " + untilTold + `; printf '\377\0' >&2; head -c 300000 /dev/zero; exit 3`})
	if first := string(s.next().Stdout); first != "first\n" {
		t.Fatalf("got %q", first)
	}
	f.Write(f.Project+"/told", "")
	if stdout, stderr, result := s.rest(); len(stdout) != 300000 || stderr != "\xff\x00" || result.ExitCode != 3 || result.Truncated {
		t.Errorf("got %d bytes, %q and %+v", len(stdout), stderr, result)
	}

	stdout, stderr, _ := f.stream(object{"command": "for i in {1..200}; do printf o; printf e >&2; done", "merge": true}).rest()
	if stdout != strings.Repeat("oe", 200) || stderr != "" {
		t.Errorf("merged, got %q and %q", stdout, stderr)
	}
}

func TestClientThatLeavesEndsOnlyItsOwnCommand(t *testing.T) {
	onBackends(t, func(t *testing.T, backend string) {
		f := start(t)
		call := object{"command": "sleep 600 & echo $!" + pidNamespace + "; wait", "backend": backend}
		stays, leaves := f.stream(call), f.stream(call)
		kept, left := stays.pid(), leaves.pid()
		leaves.Close()
		await(t, "the command is killed", func() bool { return !alive(left) })
		if !alive(kept) {
			t.Fatal("another client's command was killed")
		}

		// A client that only stops sending still hears how its command ended.
		if err := stays.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		if _, _, result := stays.rest(); result.Status != runtime.StatusInterrupted {
			t.Errorf("got %+v", result)
		}
		await(t, "the other is killed", func() bool { return !alive(kept) })
	})
}

// stall starts a command that prints for ever, and returns once its unread output has
// brought it to a halt.
func (f *fixture) stall(t *testing.T, request object) (pid string) {
	request["command"] = "echo $BASHPID" + pidNamespace + "; exec yes"
	s := f.stream(request)
	t.Cleanup(func() { s.Close() })
	pid = s.pid()
	var before string
	await(t, "the command is held up", func() bool {
		time.Sleep(200 * time.Millisecond)
		now, _ := os.ReadFile("/proc/" + pid + "/io") // empty if it has been killed
		defer func() { before = string(now) }()
		return string(now) == before
	})
	return pid
}

func TestClientThatStopsReadingHoldsUpNoOther(t *testing.T) {
	onBackends(t, func(t *testing.T, backend string) {
		f := start(t, func(s *Server) { s.stallTimeout = time.Hour })
		pid := f.stall(t, object{"backend": backend})
		if result := f.exec(object{"command": "echo served", "backend": backend}); result.Stdout != "served\n" {
			t.Errorf("in the same session: %+v", result)
		}
		f.call("POST /v1/reload", "").want(t, 200, "")
		if !alive(pid) {
			t.Error("the command was killed before the stall timeout")
		}

		pid = f.stall(t, object{"backend": backend, "timeout": 2})
		await(t, "the timeout kills a command whose output is unread", func() bool { return !alive(pid) })
	})
}

func TestClientThatStopsReadingIsDropped(t *testing.T) {
	onBackends(t, func(t *testing.T, backend string) {
		f := start(t, func(s *Server) { s.stallTimeout = time.Second })
		pid := f.stall(t, object{"backend": backend})
		await(t, "the command is killed", func() bool { return !alive(pid) })
	})
}

func TestShutdownLetsCallsFinish(t *testing.T) {
	t.Parallel()
	f := start(t, func(s *Server) { s.grace = time.Hour })
	s := f.stream(object{"command": "echo begun; " + untilTold + "; echo finished"})
	s.next()
	go f.stop() //nolint:errcheck // the cleanup asks again
	await(t, "new calls are turned away", func() bool {
		conn, err := net.Dial("tcp", f.address)
		return err != nil || conn.Close() != nil
	})
	f.Write(f.Project+"/told", "")
	if stdout, _, result := s.rest(); stdout != "finished\n" || result.Status != runtime.StatusOK {
		t.Errorf("got %q and %+v", stdout, result)
	}
}

func TestShutdownInterruptsWhatOutlastsItsGrace(t *testing.T) {
	t.Parallel()
	f := start(t, func(s *Server) { s.grace, s.stallTimeout = time.Millisecond, time.Hour })
	s := f.stream(object{"command": "sleep 600 & echo $!" + pidNamespace + "; wait"})
	sleeper := s.pid()
	unread := f.stall(t, object{})
	if err := f.stop(); err != nil {
		t.Fatal(err)
	}
	if _, _, result := s.rest(); result.Status != runtime.StatusInterrupted {
		t.Errorf("got %+v", result)
	}
	await(t, "both commands are killed", func() bool { return !alive(sleeper) && !alive(unread) })
}
