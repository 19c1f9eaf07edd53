package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/internal/textfile"
)

// A keyring is the keys to offer one server, in order.
type keyring struct {
	signers []ssh.Signer
	// skipped explains each source of keys that gave none.
	skipped []string

	inAgent    []ssh.Signer
	passphrase string
}

// findKeys gathers a hop's keys. Those of the agent can sign until ctx is done.
func findKeys(ctx context.Context, h hop, passphrase string) (*keyring, error) {
	k := &keyring{passphrase: passphrase}
	if err := k.askAgent(ctx, h.agent); err != nil {
		k.skipped = append(k.skipped, fmt.Sprintf("the agent: %v", err))
	}
	if h.key != "" {
		if err := k.addFile(h.key, h.certificates); err != nil {
			return nil, abi.Errorf(abi.NotConfigured, "terminal.ssh_key: %w", backenderr.Cause(err)).
				WithHint("name a private key; if it is encrypted, add it to ssh-agent or put %s in the profile's .env",
					passphraseVariable)
		}
	}
	for _, file := range h.identities {
		if err := k.addFile(file, h.certificates); err != nil && !errors.Is(err, fs.ErrNotExist) {
			k.skipped = append(k.skipped, err.Error())
		}
	}
	if !h.identitiesOnly {
		for _, signer := range k.inAgent {
			k.add(signer, h.certificates)
		}
	}
	return k, nil
}

func (k *keyring) askAgent(ctx context.Context, socket string) error {
	if socket == "" {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	k.inAgent, err = agent.NewClient(conn).Signers()
	return err
}

func (k *keyring) addFile(path string, certificates []string) error {
	signer, err := k.load(path)
	if err == nil {
		k.add(signer, append([]string{path + "-cert.pub"}, certificates...))
	}
	return err
}

// load prefers the agent's copy of an encrypted key. The file may also be just the public
// half of one of the agent's.
func (k *keyring) load(path string) (ssh.Signer, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(textfile.Decode(text))
	if err == nil {
		return signer, nil
	}
	public := []ssh.PublicKey{readPublicKey(path), readPublicKey(path + ".pub")}
	locked, encrypted := errors.AsType[*ssh.PassphraseMissingError](err)
	if encrypted {
		public = append(public, locked.PublicKey)
	}
	for _, signer := range k.inAgent {
		if slices.ContainsFunc(public, func(key ssh.PublicKey) bool { return sameKey(key, signer.PublicKey()) }) {
			return signer, nil
		}
	}
	switch {
	case !encrypted:
		return nil, fmt.Errorf("%s is not a private key that hermbox can read: %w", path, err)
	case k.passphrase == "":
		return nil, fmt.Errorf("%s is encrypted, and is not in the agent", path)
	}
	if signer, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(k.passphrase)); err != nil {
		return nil, fmt.Errorf("%s does not open %s", passphraseVariable, path)
	}
	return signer, nil
}

// add offers a key once, since a server allows few attempts, and after its certificates.
func (k *keyring) add(signer ssh.Signer, certificates []string) {
	if slices.ContainsFunc(k.signers, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), signer.PublicKey()) }) {
		return
	}
	for _, path := range certificates {
		if certificate, ok := readPublicKey(path).(*ssh.Certificate); ok {
			if certified, err := ssh.NewCertSigner(certificate, signer); err == nil { // or it is another key's
				k.signers = append(k.signers, certified)
			}
		}
	}
	k.signers = append(k.signers, signer)
}

// readPublicKey returns nil unless the file holds one.
func readPublicKey(path string) ssh.PublicKey {
	text, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

func sameKey(a, b ssh.PublicKey) bool { return a != nil && bytes.Equal(a.Marshal(), b.Marshal()) }
