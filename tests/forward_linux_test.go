package tests

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// serve starts devserver in the background, and returns its port and its pid.
func (u *cliUser) serve(kind, address string) (port, pid string) {
	u.t.Helper()
	result := u.exec(fmt.Sprintf(`out=$(mktemp); %s %s %q >"$out" 2>&1 &
		until [[ -s $out ]]; do sleep 0.02; done; echo "$(<"$out") $!"`, u.devserver, kind, address))
	words := strings.Fields(result.Stdout)
	if len(words) != 2 {
		u.t.Fatalf("starting the server: %+v, error %v", result, result.Error)
	}
	return words[0], words[1]
}

// A forwarding is a running `hermbox forward`.
type forwarding struct {
	runtime.Forwarding
	cmd  *exec.Cmd
	said *tail.Buffer
}

// forward opens a free port of this machine for each of the sandbox's.
func (u *cliUser) forward(ports ...string) *forwarding {
	u.t.Helper()
	args := []string{"forward", "--json"}
	for _, port := range ports {
		args = append(args, "0:"+port)
	}
	f := &forwarding{cmd: u.command(args...), said: tail.New(1 << 16)}
	f.cmd.Stderr = f.said
	stdout := must(f.cmd.StdoutPipe())
	if err := f.cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() { _ = f.interrupt() }) // the test may have done so
	if err := json.NewDecoder(stdout).Decode(&f.Forwarding); err != nil {
		u.t.Fatalf("%v, %v: %s", err, f.cmd.Wait(), f.said)
	}
	return f
}

func (f *forwarding) interrupt() error {
	return errors.Join(f.cmd.Process.Signal(os.Interrupt), f.cmd.Wait())
}

func (f *forwarding) address(i int) string { return fmt.Sprint("127.0.0.1:", f.Ports[i].Host) }

func (f *forwarding) awaitWarning(t *testing.T, words string) {
	t.Helper()
	await(t, "forward says "+words, func() bool { return strings.Contains(f.said.String(), words) })
}

// echoes sends data to an echo server, and ends its own direction. Only a server that has seen that says "bye".
func echoes(address string, data []byte) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	go func() {
		_, _ = conn.Write(data) // the reply shows any failure
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	reply, err := io.ReadAll(conn)
	if err == nil && string(reply) != string(data)+"bye" {
		err = fmt.Errorf("%d bytes came back for %d, ending in %q", len(reply), len(data), reply[max(0, len(reply)-3):])
	}
	return err
}

// holdOpen returns a connection that has reached an echo server.
func holdOpen(t *testing.T, address string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintln(conn, "hello")
	_, err = bufio.NewReader(conn).ReadString('\n')
	return conn, err
}

func wantWebSocket(t *testing.T, address string) {
	t.Helper()
	conn, _, err := websocket.Dial(t.Context(), "ws://"+address, nil) //nolint:bodyclose // Dial does that
	if err != nil {
		t.Fatal(err)
	}
	defer conn.CloseNow() //nolint:errcheck // the test is over
	for _, text := range []string{"one", "two"} {
		wantNoError(t, "sending a message", conn.Write(t.Context(), websocket.MessageText, []byte(text)))
		if _, got, err := conn.Read(t.Context()); string(got) != text {
			t.Errorf("got the message %q, %v; want %q", got, err, text)
		}
	}
}

// forwardsPorts is what every backend that forwards must do.
func forwardsPorts(t *testing.T, u *cliUser) {
	port, pid := u.serve("echo", "127.0.0.1:0")
	otherFamily := "127.0.0.1:0"
	if u.exec(`grep -q " lo$" /proc/net/if_inet6`).ExitCode == 0 {
		otherFamily = "[::1]:0"
	}
	webPort, webPid := u.serve("websocket", otherFamily)
	f := u.forward(port, webPort)

	large := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	wantNoError(t, "8 MiB each way", echoes(f.address(0), large))
	var clients sync.WaitGroup
	for i := range 100 {
		clients.Go(func() { wantNoError(t, "one of many", echoes(f.address(0), large[i:i+1000])) })
	}
	clients.Wait()
	wantWebSocket(t, f.address(1))
	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.2:", f.Ports[0].Host)); err == nil {
		conn.Close()
		t.Error("the port is open on more than 127.0.0.1")
	}

	u.exec("kill " + pid + " " + webPid)
	await(t, "a connection fails", func() bool { return echoes(f.address(0), nil) != nil })
	f.awaitWarning(t, "nothing listens on the sandbox's port "+port+"; start the server")
	_, pid = u.serve("echo", "127.0.0.1:"+port)
	held, err := holdOpen(t, f.address(0))
	if err != nil {
		t.Fatalf("after the server's restart: %v", err)
	}

	wantNoError(t, "the exit after an interrupt", f.interrupt())
	if _, err := held.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, io.EOF) {
		t.Errorf("an open connection got %v", err)
	}
	if strings.Contains(f.said.String(), "takes a shell") {
		t.Errorf("it fell back on shells: %s", f.said)
	}
	u.exec("kill " + pid)
}

func jailWithServer(t *testing.T, keys ...string) *cliUser {
	needFullJail(t)
	user := ordinaryUser(t)
	user.Profile = user.Home + "/.hermes"
	user.Configure(withKeys("terminal:\n  backend: jail\n  jail_read: ["+binDir+"]\n", keys))
	u := newCLIUser(t, user, asOrdinaryUser(user))
	u.devserver = program(t, "../internal/testing/devserver")
	return u
}

func TestForwardFromTheJail(t *testing.T) {
	t.Parallel()
	forwardsPorts(t, jailWithServer(t))
}

func TestForwardOverSSH(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, newSSHUser(t).User, nil)
	u.devserver = program(t, "../internal/testing/devserver")
	forwardsPorts(t, u)
}

func withDevserver(t *testing.T) []string {
	return []string{program(t, "../internal/testing/devserver")}
}

func TestForwardFromAContainerWithNoNetwork(t *testing.T) {
	onEachEngine(t, func(t *testing.T, root *dockerUser) {
		u := ordinaryEngineUser(t, root.engine, withDevserver(t))
		u.set("docker_network: false")
		forwardsPorts(t, u.cliUser)

		port, _ := u.serve("echo", "127.0.0.1:0")
		f := u.forward(port)
		wantNoError(t, "stopping", u.engine.Client.ContainerStop(t.Context(), f.Sandbox, container.StopOptions{}))
		await(t, "the helper goes with the container", func() bool { return len(u.containers(f.Sandbox)) == 1 })
		if echoes(f.address(0), nil) == nil {
			t.Error("a stopped container answered")
		}
		f.awaitWarning(t, "the sandbox has stopped; start the server again")
		u.serve("echo", "127.0.0.1:"+port)
		wantNoError(t, "after the container's restart", echoes(f.address(0), nil))

		if said, err := u.try("sessions", "purge", f.Sandbox); err != nil {
			t.Errorf("purging: %v: %s", err, said)
		}
		if echoes(f.address(0), nil) == nil || len(u.containers(f.Sandbox)) > 0 {
			t.Errorf("after a purge the engine has %q", u.containers(f.Sandbox))
		}
	})
}

func TestForwardFromAnEngineThatMayBeElsewhere(t *testing.T) {
	t.Parallel()
	engine := testhost.Docker(t)
	u := ordinaryEngineUser(t, engine, withDevserver(t))
	u.Environ = append(u.Environ, "DOCKER_HOST=tcp://"+testhost.NewRelay(t, "unix", engine.Socket).Address)
	port, _ := u.serve("websocket", "127.0.0.1:0")
	f := u.forward(port, "9")
	f.awaitWarning(t, "reached over TCP, and may be on another machine; so each connection takes a shell")
	wantWebSocket(t, f.address(0))
	if echoes(f.address(1), nil) == nil {
		t.Error("a closed port answered")
	}
	f.awaitWarning(t, "nothing listens on the sandbox's port 9")
}

func TestForwardSignsInAgainAfterACut(t *testing.T) {
	t.Parallel()
	user := newSSHUser(t)
	relay := user.viaRelay("")
	u := newCLIUser(t, user.User, nil)
	u.devserver = program(t, "../internal/testing/devserver")
	port, pid := u.serve("echo", "127.0.0.1:0")
	defer u.exec("kill " + pid)
	f := u.forward(port)
	before := relay.Connections()
	relay.Cut()
	wantNoError(t, "after the cut", echoes(f.address(0), []byte("again")))
	if relay.Connections() != before+1 {
		t.Errorf("there were %d connections, and now %d", before, relay.Connections())
	}
}

func TestForwardBoundsItsConnections(t *testing.T) {
	t.Parallel()
	u := jailWithServer(t)
	port, _ := u.serve("echo", "127.0.0.1:0")
	f := u.forward(port)
	var last net.Conn
	for i := range 512 {
		var err error
		if last, err = holdOpen(t, f.address(0)); err != nil {
			t.Fatalf("connection %d: %v", i, err)
		}
	}
	if _, err := holdOpen(t, f.address(0)); err == nil {
		t.Error("a connection beyond the limit was served")
	}
	f.awaitWarning(t, "512 connections are open, so others are refused")
	last.Close()
	await(t, "there is room again", func() bool { return echoes(f.address(0), nil) == nil })
}

func TestForwardKeepsTheSandboxFromBeingStoppedAsIdle(t *testing.T) {
	t.Parallel()
	u := jailWithServer(t, "lifetime_seconds: 1")
	f := u.forward("5173")
	u.serve("echo", "127.0.0.1:5173")
	time.Sleep(2500 * time.Millisecond) // forward's own process sweeps twice a second
	wantNoError(t, "after the idle limit", echoes(f.address(0), nil))

	// The control: with no forward, a sweep stops it.
	wantNoError(t, "the exit", f.interrupt())
	await(t, "the sandbox is stopped", func() bool {
		u.exec("true", "--backend", "local")
		listed, _ := u.try("sessions", "list")
		return strings.Contains(listed, "stopped")
	})
}

func TestForwardSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	u := jailWithServer(t)
	_, taken, _ := net.SplitHostPort(listen(t, "tcp", "127.0.0.1:0"))
	for args, words := range map[string]string{
		taken + ":80":                      "listens on 127.0.0.1:" + taken + " already\nhermbox: hint: stop it",
		"--backend local 0:80":             "local: commands there use this machine's own network",
		"--overlay jail_network=true 0:80": "jail: commands there use this machine's own network",
		"--backend singularity 0:80":       "the backend singularity cannot forward ports\nhermbox: hint:",
		"":                                 "SANDBOX_PORT is missing",
		"0":                                `"0" is neither PORT nor HOST_PORT:SANDBOX_PORT`,
		"65536":                            "with ports from 1 to 65535",
		"0.0.0.0:80:80":                    "is neither PORT nor",
		"8080:80 8080:81":                  "port 8080 is given twice",
		"--backend= 0:80":                  "--backend is empty",
	} {
		said, err := u.try(append([]string{"forward"}, strings.Fields(args)...)...)
		if err == nil || !strings.Contains(said, words) {
			t.Errorf("forward %s: got %v and %q; want %q", args, err, said, words)
		}
	}
}

func TestForwardRefusesALandlockOnlyJail(t *testing.T) {
	t.Parallel()
	u := jailWithServer(t)
	cmd := u.command("forward", "0:80")
	var said bytes.Buffer
	cmd.Stderr = &said
	wantNoError(t, "starting", jailkind.Start(cmd))
	if cmd.Wait() == nil {
		t.Error("it did not fail")
	}
	wantWords(t, said.String(), "Landlock-only jail cannot listen", "hint: `hermbox doctor`")
}

// BenchmarkForward compares a forwarded port with the same server on this machine.
func BenchmarkForward(b *testing.B) {
	devserver := program(b, "../internal/testing/devserver")
	for backend, configure := range map[string]func(*testing.B) *testenv.User{
		"local": func(b *testing.B) *testenv.User {
			u := testenv.NewUser(b)
			u.Configure("terminal: {backend: local}")
			return u
		},
		"jail": func(b *testing.B) *testenv.User {
			testenv.NeedJail(b)
			u := testenv.NewUser(b)
			u.Configure("terminal: {backend: jail, jail_read: [" + binDir + "]}")
			return u
		},
		"docker": func(b *testing.B) *testenv.User {
			return newDockerUser(b, "docker_volumes: ['"+binDir+":"+binDir+":ro']", "container_cpu: 0").User
		},
		"ssh": func(b *testing.B) *testenv.User { return newSSHUser(b).User },
	} {
		b.Run(backend, func(b *testing.B) {
			u := newCLIUser(b, configure(b), nil)
			u.devserver = devserver
			port, pid := u.serve("echo", "127.0.0.1:0")
			defer u.exec("kill " + pid)
			address := "127.0.0.1:" + port
			if backend != "local" {
				address = u.forward(port).address(0)
			}
			for name, data := range map[string][]byte{"connection": {0}, "64MiB": make([]byte, 64<<20)} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						wantNoError(b, name, echoes(address, data))
					}
				})
			}
		})
	}
}
