// Package testnet gives a test a network of its own: two network namespaces joined by a cable,
// with no way out. The test and all that it starts are in one. Its servers listen in the other,
// under names that a resolver there answers for.
package testnet

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// The addresses of the network.
var (
	// Own is the test's own, and so "this machine's".
	Own = netip.MustParseAddr("10.77.0.1")
	// Private and Public are the servers'. Public only looks so: it is at the end of the cable too.
	Private = netip.MustParseAddr("10.77.0.2")
	Public  = netip.MustParseAddr("11.77.0.2")
)

// variable is set for a test program that is in its namespaces.
const variable = "HERMBOX_TEST_OWN_NETWORK"

// A Network is safe for concurrent use.
type Network struct {
	*Authority
	far      chan func() // runs functions in the servers' namespace
	resolver resolver
}

// Isolated runs the calling test again in a process with a network of its own, and there calls test.
// Whatever comes before the call runs twice. env is added to that process's environment.
func Isolated(t *testing.T, test func(*testing.T, *Network), env ...string) {
	t.Helper()
	if IsInside() {
		test(t, New(t))
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := Command(t, "-test.run="+pattern, "-test.v", "-test.timeout=10m")
	var output bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), &output, &output
	if err := cmd.Start(); err != nil {
		t.Skipf("this machine allows no namespaces: %v", err)
	}
	switch err, text := cmd.Wait(), output.String(); {
	case err == nil && strings.Contains(text, "--- SKIP: "):
		t.Skip(text)
	case err != nil || !strings.Contains(text, "--- PASS: "+t.Name()+" "):
		t.Errorf("in its own network: %v\n%s", err, text)
	default:
		t.Log(text)
	}
}

// IsInside reports whether this process was started by [Command].
func IsInside() bool { return os.Getenv(variable) != "" }

// Command returns a run of the test program in new network and mount namespaces, where it may call [New].
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if ipProgram() == "" {
		t.Skip("ip is not installed")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if attr := cmd.SysProcAttr; os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		// ip gives up its capabilities unless it inherits CAP_NET_ADMIN.
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	return cmd
}

// New builds the network. It is for a process that [Command] started, which may call it once.
func New(t testing.TB) *Network {
	t.Helper()
	if !IsInside() {
		t.Fatal("this process has no network of its own")
	}
	dir := t.TempDir()
	n := &Network{Authority: NewAuthority(t), far: make(chan func())}
	go n.serveFar()
	if err := n.connect(); err != nil {
		t.Skipf("this machine cannot join two namespaces: %v", err)
	}
	var conn net.PacketConn
	err := n.do(func() (err error) {
		conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(Private, 53)))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go n.resolver.serve(conn)

	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"resolv.conf": fmt.Sprintf("nameserver %s\n", Private), "hosts": "127.0.0.1 localhost\n::1 localhost\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := unix.Mount(filepath.Join(dir, name), "/etc/"+name, "", unix.MS_BIND, ""); err != nil {
			t.Fatalf("replacing /etc/%s: %v", name, err)
		}
	}
	return n
}

// serveFar runs on a thread of its own, which is never the first: /proc/self describes that one.
func (n *Network) serveFar() {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		go n.serveFar()
		select {}
	}
	for f := range n.far {
		f()
	}
}

func (n *Network) do(f func() error) error {
	done := make(chan error)
	n.far <- func() { done <- f() }
	return <-done
}

func (n *Network) connect() error {
	err := n.do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		return ip(
			fmt.Sprintf("link add far type veth peer name near netns %d", os.Getpid()),
			fmt.Sprintf("address add %s/24 dev far", Private),
			fmt.Sprintf("address add %s/32 dev far", Public),
			"link set lo up", "link set far up")
	})
	if err != nil {
		return err
	}
	return ip(fmt.Sprintf("address add %s/24 dev near", Own), "link set lo up", "link set near up",
		fmt.Sprintf("route add default via %s", Private))
}

func ip(commands ...string) error {
	cmd := exec.Command(ipProgram(), "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}

func ipProgram() string {
	for _, name := range []string{"ip", "/usr/sbin/ip", "/sbin/ip"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// Listen listens on a port of both the servers' addresses, until the test ends.
func (n *Network) Listen(t testing.TB, port int) net.Listener {
	t.Helper()
	var listener net.Listener
	err := n.do(func() (err error) {
		listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: port})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}
