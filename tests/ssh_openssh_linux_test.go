package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	sshbackend "github.com/hermbox/hermbox/builtin/ssh"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

func needOpenSSH(t testing.TB) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip(err)
	}
}

// Each case is given to OpenSSH's client too, which must come to the same end.
func TestSSHAgreesWithOpenSSH(t *testing.T) {
	t.Parallel()
	needOpenSSH(t)
	server := testhost.SSH(t)
	_, strangers := strangersKey()
	text := func(key ssh.PublicKey) string { return " " + string(ssh.MarshalAuthorizedKey(key)) }
	key, other, authority, stranger := text(server.HostKeys[0]), text(server.HostKeys[1]), text(server.Authority.PublicKey()), text(strangers)
	name := knownhosts.Normalize(server.Address)
	const lenient, ca = "StrictHostKeyChecking accept-new\n", "@cert-authority "
	for title, c := range map[string]struct {
		config, known string
		refusal       string
		records       bool
	}{
		"an authority for every host":  {known: ca + "*" + authority},
		"an authority with no port":    {known: ca + "127.0.0.1" + authority},
		"an authority, and lenient":    {config: lenient, known: ca + "*" + authority},
		"an authority for others":      {known: ca + "*,!*127.0.0.1*" + authority, refusal: "not a known host"},
		"a certificate for another":    {config: "HostKeyAlias pet", known: ca + "*" + authority, refusal: "principal"},
		"a revoked authority":          {known: ca + "*" + authority + "@revoked *" + authority, refusal: "revoked"},
		"a key with no port":           {known: "127.0.0.1" + key},
		"another key with no port":     {config: lenient, known: "127.0.0.1" + stranger, records: true},
		"a hashed name":                {known: knownhosts.HashHostname(name) + other},
		"another authority, known key": {known: ca + "*" + stranger + name + key},
		"another authority, new key":   {config: lenient, known: ca + name + stranger, records: true},
		"another authority, strict":    {known: ca + name + stranger, refusal: "not a known host"},
		"another authority, changed":   {config: lenient, known: ca + "*" + stranger + name + stranger, refusal: "has changed"},
		"an authority is no host key":  {known: ca + name + key, refusal: "not a known host"},
		"bad lines":                    {known: "rubbish\n@what a b c\nx ssh-rsa AAAA\n" + name + strings.TrimSuffix(key, "\n") + " a b c\n"},
		"a bad line hides no change":   {config: lenient, known: "rubbish\n" + name + stranger, refusal: "has changed"},
		"Match final":                  {config: "User noisy\nMatch final all\nUser nobody", known: name + key},
		"Match exec":                   {config: "Match host * exec \"test -z $SSH_TTY\"\nUser spare1", known: name + key},
		"a domain's user":              {config: `User CORP\alice`, known: name + key},
		"keys that are not there":      {config: "IdentityFile ~/absent-%l-%L-%C\nIdentityFile absent", known: name + key},
	} {
		t.Run(title, func(t *testing.T) {
			u := newSSHUser(t)
			file := u.Home + "/known hosts"
			u.useAlias(fmt.Sprintf("%s\nMatch all\nUserKnownHostsFile %q\nStrictHostKeyChecking yes", c.config, file))
			u.Write(file, c.known)
			client := exec.Command("ssh", "-F", u.Home+"/.ssh/config", "-oBatchMode=yes", "-oUpdateHostKeys=no", "box", "id -un")
			client.Env, client.Dir = u.Environ, u.Home
			theirs, err := client.Output()
			if recorded := string(must(os.ReadFile(file))) != c.known; (err == nil) != (c.refusal == "") || recorded != c.records {
				t.Fatalf("ssh ended with %v, and recorded a key: %v", err, recorded)
			}

			u.Write(file, c.known)
			result := attempt(u.rt, "", "id -un")
			if c.refusal != "" {
				wantFailure(t, result, abi.Denied, c.refusal)
			} else if result.Stdout == "" || !strings.HasSuffix(string(theirs), result.Stdout) {
				t.Errorf("ssh printed %q; got %+v, error %v", theirs, result, result.Error)
			}
			if got := string(must(os.ReadFile(file))); (got != c.known) != c.records {
				t.Errorf("the file now holds %q", got)
			}
		})
	}
}

func TestSSHMatchExecGetsNothingOfTheProject(t *testing.T) {
	t.Parallel()
	needOpenSSH(t)
	u := &sshUser{server: testhost.SSH(t), User: testenv.NewUser(t)}
	program := func(path, text string) {
		u.Write(path, "#!/bin/sh\n"+text+"\n")
		if err := os.Chmod(path, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	program(u.Project+"/bin/ssh", "touch ~/planted")
	program(u.Project+"/bin/probe", "touch ~/planted")
	program(u.Home+"/bin/probe", `echo "$PWD $* $PATH" >~/probed; env >~/environment`)
	if err := os.Symlink(u.Project+"/bin", u.Home+"/link"); err != nil {
		t.Fatal(err)
	}
	own := u.Home + "/bin:/usr/bin:/bin"
	u.Environ = append(u.Environ, "PATH=bin::"+u.Project+"/bin:"+u.Home+"/link:"+own, "PLACE=office", "MY_TOKEN=canary-token")
	u.Write(u.Project+"/.env", "FROM_PROJECT=canary-project\n")
	u.useAlias("Match exec \"probe $PLACE $MY_TOKEN $FROM_PROJECT\"\nUser spare1")
	u.rt = u.Open(sshbackend.New())

	u.prints("id -un", "spare1")
	// A later run that only closes the session starts from the sandbox's record.
	later := must(runtime.Open(u.Options(sshbackend.New())))
	defer later.Close()
	if err := later.Session("").Close(t.Context()); err != nil {
		t.Error(err)
	}
	if got := string(must(os.ReadFile(u.Home + "/probed"))); got != "/ office "+own+"\n" {
		t.Errorf("the program saw %q", got)
	}
	if got := string(must(os.ReadFile(u.Home + "/environment"))); strings.Contains(got, "canary") {
		t.Errorf("the program was given %q", got)
	}
	if _, err := os.Stat(u.Home + "/planted"); err == nil {
		t.Error("a program of the project's ran")
	}
}

// serveTCP calls handle for each connection to a port on loopback, until the test ends.
func serveTCP(t *testing.T, handle func(net.Conn)) (port int) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestSSHSharesAFailedDial(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	silent := serveTCP(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	relay := testhost.NewRelay(t, "tcp", fmt.Sprint("127.0.0.1:", silent))
	u.useAlias("ConnectTimeout 3\nPort " + strings.TrimPrefix(relay.Address, "127.0.0.1:"))
	b, sandbox := sshbackend.New(), u.directly("tester")
	sandbox.Settings, sandbox.Host = map[string]any{"host": "box"}, must(u.rt.Host())
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			if _, err := b.Create(t.Context(), sandbox); err == nil || !strings.Contains(err.Error(), "no answer within 3s") {
				t.Errorf("got %v", err)
			}
		})
	}
	callers.Wait()
	if relay.Connections() != 1 {
		t.Errorf("five callers dialed %d times", relay.Connections())
	}
}

// The answer to a keepalive waits behind output, here for longer than a silent server is given.
func TestSSHKeepsABusyLink(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	port := serveTCP(t, func(near net.Conn) {
		far, err := net.Dial("tcp", u.server.Address)
		if err != nil {
			return
		}
		go func() {
			defer far.Close()
			_, _ = io.Copy(far, near)
		}()
		for buffer := make([]byte, 4<<10); ; time.Sleep(20 * time.Millisecond) {
			n, err := far.Read(buffer)
			if _, _ = near.Write(buffer[:n]); err != nil {
				return
			}
		}
	})
	u.useAlias(fmt.Sprintf("Port %d\nServerAliveInterval 1\nServerAliveCountMax 2", port))
	if result := attempt(u.rt, "", "head -c 1200000 /dev/zero"); result.StdoutBytes != 1_200_000 || result.Error != nil {
		t.Errorf("got %d bytes, and the error %v", result.StdoutBytes, result.Error)
	}
}
