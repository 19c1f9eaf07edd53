package confine

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// The test program is the one that any jail may run, so it is its own probe.
func TestMain(m *testing.M) {
	switch address := os.Getenv("ADDRESS"); os.Getenv("PROBE") {
	case "":
		m.Run()
	case "pair":
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			err = unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: address})
		}
		fmt.Print(err)
	case "stream pair":
		_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		fmt.Print(err)
	default:
		_, err := net.Dial(os.Getenv("PROBE"), address)
		fmt.Print(errors.Unwrap(errors.Unwrap(err)))
	}
}

func run(t *testing.T, jails *Jails, sandbox backend.Sandbox, env []string, argv ...string) (string, error) {
	if err := runningKernel().check(); err != nil {
		t.Skip(err)
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	_, err = jails.Run(t.Context(), sandbox, backend.Command{Argv: argv, Env: env, Files: []*os.File{w, w, w}, Started: func(int) {}})
	w.Close()
	output, _ := io.ReadAll(r)
	return string(output), err
}

func TestAKernelThatCannotConfineIsRefused(t *testing.T) {
	for _, k := range []kernel{0, 1, 2} {
		if err := k.check(); err == nil || abi.AsError(err).Kind != abi.Unsupported || k.diagnose()[0].OK {
			t.Errorf("Landlock %d: %v", k, err)
		}
	}
	output, err := run(t, &Jails{pretend: 2}, backend.Sandbox{Dir: t.TempDir()}, nil, "/bin/echo", "ran")
	if output != "" || err == nil || !strings.Contains(err.Error(), "cannot confine") {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestSeccompStandsInForOlderLandlock(t *testing.T) {
	dir, err := os.MkdirTemp("", "hb") // short enough for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	stream, err1 := net.Listen("unix", dir+"/stream")
	abstract, err2 := net.Listen("unix", "@"+dir)
	tcp, err3 := net.Listen("tcp", "127.0.0.1:0")
	datagram, err4 := net.ListenPacket("unixgram", dir+"/datagram")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		t.Fatal(err)
	}
	for _, server := range []io.Closer{stream, abstract, tcp, datagram} {
		defer server.Close()
	}

	jails := &Jails{pretend: withTruncate}
	defer jails.Close()
	const denied, worked = "permission denied", "<nil>"
	for _, test := range []struct {
		probe, address string
		network        bool
		want           string
	}{
		{"unix", dir + "/stream", true, denied},
		{"unix", "@" + dir, true, denied},
		{"pair", dir + "/datagram", true, denied},
		{"stream pair", "", false, worked},
		{"tcp", tcp.Addr().String(), false, denied},
		{"tcp", tcp.Addr().String(), true, worked},
	} {
		sandbox := backend.Sandbox{Dir: dir, Access: backend.Access{Network: test.network}}
		if got, err := run(t, jails, sandbox, []string{"PROBE=" + test.probe, "ADDRESS=" + test.address}, thisProgram); got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestKeeperStaysOnlyWhileItIsNeeded(t *testing.T) {
	jails, sandbox := &Jails{}, backend.Sandbox{Dir: t.TempDir()}
	first, _ := run(t, jails, sandbox, nil, "/bin/sh", "-c", "echo $PPID")
	second, err := run(t, jails, sandbox, nil, "/bin/sh", "-c", "echo $PPID")
	if first != second || err != nil {
		t.Fatalf("two commands had the parents %q and %q, %v", first, second, err)
	}
	jails.Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat("/proc/" + strings.TrimSpace(first)); err != nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the keeper of an empty jail stayed")
		}
	}
}

func TestALinkPutInAfterTheCheckIsRefused(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := errors.Join(os.Mkdir(dir+"/real", 0o700), os.Symlink("real", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	jails := &Jails{}
	defer jails.Close()
	for name, wantRefusal := range map[string]bool{"link": true, "real": false} {
		sandbox := backend.Sandbox{Dir: dir, Access: backend.Access{Read: []string{dir + "/" + name}}}
		if _, err := run(t, jails, sandbox, nil, "/bin/true"); errors.Is(err, unix.ELOOP) != wantRefusal {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestHiddenPathsAreCarvedOutOfSystemDirectories(t *testing.T) {
	opt := t.TempDir()
	if err := errors.Join(os.MkdirAll(opt+"/data/profile", 0o700), os.Mkdir(opt+"/data/other", 0o700), os.Mkdir(opt+"/tool", 0o700), os.Symlink("data", opt+"/link")); err != nil {
		t.Fatal(err)
	}
	if got := around(opt, []string{opt + "/data/profile"}); !slices.Equal(got, []string{opt + "/data/other", opt + "/tool"}) {
		t.Errorf("got %q", got)
	}
	if got := around(opt, []string{opt + "-elsewhere"}); !slices.Equal(got, []string{opt}) {
		t.Errorf("with nothing to hide: got %q", got)
	}
}
