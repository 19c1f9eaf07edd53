package tests

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/hermbox/hermbox/abi"
)

func strangersKey() (ed25519.PrivateKey, ssh.PublicKey) {
	public, private, _ := ed25519.GenerateKey(nil) // the system's randomness never fails
	return private, must(ssh.NewPublicKey(public))
}

func TestSSHRecordsANewHost(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	file := u.Home + "/.ssh/known_hosts"
	_, stranger := strangersKey()
	before := knownhosts.Line([]string{"other.test"}, stranger) // with no newline at its end
	u.Write(file, before)
	if checks := must(u.rt.Health(t.Context(), "ssh")); !checks[0].OK || string(must(os.ReadFile(file))) != before {
		t.Errorf("doctor says %+v, or changed the file", checks)
	}
	for _, isNew := range []bool{true, false} {
		if said, err := hermbox(u.User, "exec", "--", "true").CombinedOutput(); err != nil || strings.Contains(string(said), "is a new host") != isNew {
			t.Errorf("%v: %s", err, said)
		}
	}
	if got, want := string(must(os.ReadFile(file))), before+"\n"+knownhosts.Line([]string{u.server.Address}, u.server.HostKeys[0])+"\n"; got != want {
		t.Errorf("the file holds %q, want %q", got, want)
	}

	const hashed = "HashKnownHosts yes\nHostKeyAlias pet\nUserKnownHostsFile ~/new/hosts\n"
	u.useAlias(hashed + "StrictHostKeyChecking yes")
	wantFailure(t, u.afresh(`true`), abi.Denied, "pet is not a known host")
	for _, strict := range []string{"accept-new", "yes"} {
		u.useAlias(hashed + "StrictHostKeyChecking " + strict)
		wantOutput(t, u.afresh(`echo in`), "in")
	}
	if got := string(must(os.ReadFile(u.Home + "/new/hosts"))); !strings.HasPrefix(got, "|1|") {
		t.Errorf("the file holds %q", got)
	}
}

func TestSSHChecksTheHostKey(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	u.useAlias("StrictHostKeyChecking no")
	_, stranger := strangersKey()
	line := func(key ssh.PublicKey) string { return knownhosts.Line([]string{u.server.Address}, key) + "\n" }
	for name, c := range map[string]struct {
		file  string
		kind  abi.Kind
		words string
	}{
		"the usual key":                   {file: line(u.server.HostKeys[0])},
		"its other key":                   {file: line(u.server.HostKeys[1])},
		"its authority":                   {file: "@cert-authority " + line(u.server.Authority.PublicKey())},
		"changed":                         {line(stranger), abi.Denied, "has changed"},
		"changed, CRLF":                   {"# hosts\r\n\r\n" + strings.ReplaceAll(line(stranger), "\n", "\r\n"), abi.Denied, "known_hosts:3"},
		"changed, marked":                 {"\ufeff" + line(stranger), abi.Denied, "has changed"},
		"revoked":                         {"@revoked " + line(u.server.HostKeys[0]), abi.Denied, "revoked"},
		"changed, and known with no port": {knownhosts.Line([]string{"127.0.0.1"}, u.server.HostKeys[0]) + "\n" + line(stranger), abi.Denied, "has changed"},
	} {
		t.Run(name, func(t *testing.T) {
			u.Write(u.Home+"/.ssh/known_hosts", c.file)
			if result := u.afresh(`echo in`); c.kind == "" {
				wantOutput(t, result, "in")
			} else {
				wantFailure(t, result, c.kind, c.words)
			}
			if got := string(must(os.ReadFile(u.Home + "/.ssh/known_hosts"))); got != c.file {
				t.Errorf("the file now holds %q", got)
			}
		})
	}
}

// serveAgent returns the socket of an agent that holds a key.
func serveAgent(t *testing.T, key any) string {
	keyring := agent.NewKeyring()
	if err := keyring.Add(agent.AddedKey{PrivateKey: key}); err != nil {
		t.Fatal(err)
	}
	listener := must(net.Listen("unix", shortDir(t)+"/agent"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(keyring, conn) // it ends when the client hangs up
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestSSHKeys(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t, "ssh_key: ''")
	signsIn := func() { t.Helper(); wantOutput(t, u.afresh(`id -un`), "tester") }
	wantFailure(t, u.afresh(`true`), abi.Denied, "accepted no key")
	withAgent := "SSH_AUTH_SOCK=" + serveAgent(t, u.server.Key) + "\n"
	u.Write(u.Profile+"/.env", withAgent)
	signsIn()
	u.Write(u.Home+"/.ssh/config", "IdentitiesOnly yes")
	wantFailure(t, u.afresh(`true`), abi.Denied, "accepted no key")

	u.Write(u.Home+"/.ssh/id_ed25519", string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(u.server.Key, "", []byte("open sesame"))))))
	signsIn()
	u.Write(u.Profile+"/.env", "")
	wantFailure(t, u.afresh(`true`), abi.Denied, "is encrypted")
	u.set("ssh_key: ~/.ssh/id_ed25519")
	u.Write(u.Profile+"/.env", "SSH_KEY_PASSPHRASE=open barley\n")
	wantFailure(t, u.afresh(`true`), abi.NotConfigured, "does not open")
	u.Write(u.Profile+"/.env", "SSH_KEY_PASSPHRASE=open sesame\n")
	signsIn()

	u.set("ssh_key: ~/certified")
	wantFailure(t, u.afresh(`true`), abi.NotConfigured, "no such file")
	private, public := strangersKey()
	u.Write(u.Home+"/certified", string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, "")))))
	wantFailure(t, u.afresh(`true`), abi.Denied, "accepted no key")
	certificate := &ssh.Certificate{Key: public, CertType: ssh.UserCert, ValidPrincipals: []string{"tester"}, ValidBefore: ssh.CertTimeInfinity}
	if err := certificate.SignCert(rand.Reader, u.server.Authority); err != nil {
		t.Fatal(err)
	}
	u.Write(u.Home+"/certified-cert.pub", string(ssh.MarshalAuthorizedKey(certificate)))
	signsIn()
}

func TestSSHConnectsAgainWhenTheWayInChanges(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	u.useAlias("")
	u.prints(`echo in`, "in")
	u.useAlias(`ProxyCommand sh -c 'echo another tunnel >&2'`)
	wantFailure(t, attempt(u.rt, "", `true`), abi.Unreachable, "another tunnel")

	u.useAlias("")
	u.prints(`echo in`, "in")
	u.Write(u.Home+"/.ssh/known_hosts", "@revoked "+knownhosts.Line([]string{"*"}, u.server.HostKeys[0]))
	wantFailure(t, attempt(u.rt, "", `true`), abi.Denied, "revoked")

	noError(t, os.Remove(u.Home+"/.ssh/known_hosts"))
	key := u.Home + "/key"
	u.Write(key, string(must(os.ReadFile(u.server.KeyFile))))
	u.Write(u.Home+"/.ssh/config",
		fmt.Sprintf("HostName 127.0.0.1\nPort %d\nUser tester\nIdentityFile %s\n", u.server.Port, key))
	u.prints(`echo in`, "in")
	noError(t, os.Remove(key))
	wantFailure(t, attempt(u.rt, "", `true`), abi.Denied, "accepted no key")
}
