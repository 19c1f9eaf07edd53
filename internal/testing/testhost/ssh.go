package testhost

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// A Server is an OpenSSH server on loopback, with accounts that exist only for it.
// Each has a home that is the account's own, and admits Key:
//
//	tester           bash
//	noisy            bash, with start-up files that print and that alias cd
//	fish, tcsh, zsh  that login shell, if it is installed
//	spare1, spare2   bash, each for one test that writes start-up files
//	CORP\alice       bash
//
// The login files of noisy, fish, tcsh and zsh put ~/.local/bin on PATH.
type Server struct {
	// Address is 127.0.0.1:Port.
	Address string
	Port    int
	// KeyFile holds Key, with no passphrase.
	KeyFile string
	Key     ed25519.PrivateKey
	// HostKeys are the server's own: an Ed25519 key, then an ECDSA one.
	HostKeys []ssh.PublicKey
	// Authority signs certificates that the server admits, and has signed its first host key.
	Authority ssh.Signer

	peer *peer
}

var server = sync.OnceValues(startServer)

// SSH returns the test binary's server.
func SSH(t testing.TB) *Server {
	t.Helper()
	need(t, "sshd")
	s, err := server()
	if err != nil {
		t.Fatalf("starting sshd: %v", err)
	}
	return s
}

// Config returns a profile's config.yaml for an account. Further keys of terminal may be
// appended, each indented by two spaces.
func (s *Server) Config(account string) string {
	return fmt.Sprintf("terminal:\n  backend: ssh\n  ssh_host: 127.0.0.1\n  ssh_port: %d\n  ssh_user: %s\n"+
		"  ssh_key: %s\n",
		s.Port, account, s.KeyFile)
}

// Home returns an account's home, which has the same path on this machine.
func (s *Server) Home(account string) string { return s.peer.dir + "/home/" + account }

func startServer() (*Server, error) {
	p, err := newPeer()
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{Address: free.Addr().String(), Port: free.Addr().(*net.TCPAddr).Port, KeyFile: p.dir + "/key", peer: p}
	err = errors.Join(s.makeKeys(), s.makeAccounts(), s.write("banner", "Authorised use only\n"),
		s.write("sshd_config", `
		ListenAddress `+s.Address+`
		HostKey `+p.dir+`/host0
		HostKey `+p.dir+`/host1
		HostCertificate `+p.dir+`/host0-cert.pub
		TrustedUserCAKeys `+p.dir+`/authority.pub
		Banner `+p.dir+`/banner
		PidFile none
		UsePAM no
		PasswordAuthentication no
		KbdInteractiveAuthentication no
		PermitOpen 127.0.0.1:* [::1]:*
		MaxStartups 100
	`), free.Close())
	if err != nil {
		return nil, err
	}
	const prepare = "mkdir /run/sshd && mount --bind passwd /etc/passwd"
	if err := p.start("", prepare, find("sshd"), "-D", "-e", "-f", p.dir+"/sshd_config"); err != nil {
		return nil, err
	}
	return s, p.await(func() error {
		if log, err := os.ReadFile(p.dir + "/log"); err != nil || !strings.Contains(string(log), "Server listening") {
			return errors.New("it does not listen")
		}
		return nil
	})
}

func (s *Server) write(name, content string) error {
	return os.WriteFile(s.peer.dir+"/"+name, []byte(content), 0o644)
}

func (s *Server) makeKeys() error {
	var edwards [3]ed25519.PrivateKey
	for i := range edwards {
		_, edwards[i], _ = ed25519.GenerateKey(nil) // the system's randomness never fails
	}
	curve, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Key = edwards[0]
	signers := map[string]ssh.Signer{}
	for name, key := range map[string]any{"key": s.Key, "authority": edwards[1], "host0": edwards[2], "host1": curve} {
		block, err := ssh.MarshalPrivateKey(key, "")
		if err == nil {
			signers[name], err = ssh.NewSignerFromKey(key)
		}
		if err != nil {
			return err
		}
		if err := errors.Join(
			os.WriteFile(s.peer.dir+"/"+name, pem.EncodeToMemory(block), 0o600),
			s.write(name+".pub", string(ssh.MarshalAuthorizedKey(signers[name].PublicKey()))),
		); err != nil {
			return err
		}
	}
	s.Authority, s.HostKeys = signers["authority"], []ssh.PublicKey{
		signers["host0"].PublicKey(), signers["host1"].PublicKey(),
	}
	certificate := &ssh.Certificate{
		Key:             s.HostKeys[0],
		CertType:        ssh.HostCert,
		ValidPrincipals: []string{"127.0.0.1"},
		ValidBefore:     ssh.CertTimeInfinity,
	}
	if err := certificate.SignCert(rand.Reader, s.Authority); err != nil {
		return err
	}
	return s.write("host0-cert.pub", string(ssh.MarshalAuthorizedKey(certificate)))
}

func (s *Server) makeAccounts() error {
	authorized, err := os.ReadFile(s.KeyFile + ".pub")
	passwd := "root:!:0:0::/nonexistent:/bin/false\nsshd:*:61000:61000::/run/sshd:/bin/false\n"
	const noise = "echo Welcome; printf 'no newline'; echo warning >&2; shopt -s expand_aliases; alias cd=false\n"
	const addPath = "export PATH=$HOME/.local/bin:$PATH\n"
	for i, account := range []struct {
		name, shell string
		files       map[string]string
	}{
		{"tester", "bash", nil},
		{"noisy", "bash", map[string]string{".bashrc": noise, ".profile": noise + addPath}},
		{
			"fish", "fish",
			map[string]string{".config/fish/config.fish": "status is-login; and set -x PATH ~/.local/bin $PATH\n"},
		},
		{"tcsh", "tcsh", map[string]string{".login": "setenv PATH $HOME/.local/bin:$PATH\n"}},
		{"zsh", "zsh", map[string]string{".zprofile": addPath}},
		{"spare1", "bash", nil},
		{"spare2", "bash", nil},
		{`CORP\alice`, "bash", nil},
	} {
		id, home := 61001+i, s.Home(account.name)
		passwd += fmt.Sprintf("%s:*:%d:%[2]d::%s:%s\n", account.name, id, home, find(account.shell))
		err = errors.Join(err,
			os.MkdirAll(home+"/.ssh", 0o755),
			os.WriteFile(home+"/.ssh/authorized_keys", authorized, 0o644),
			os.Chown(home, id, id), os.Chmod(home, 0o750))
		for name, text := range account.files {
			path := home + "/" + name
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return errors.Join(err, s.write("passwd", passwd))
}
