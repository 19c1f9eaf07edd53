package ssh

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/hermbox/hermbox/abi"
)

// A hostCheck decides whether a server is the one that a hop names.
type hostCheck struct {
	hop     hop
	address string // as it is looked up
	lookup  ssh.HostKeyCallback
	// keys and authorities are what the files hold for the host.
	keys, authorities []knownhosts.KnownKey
	// unrecorded is the key of a host that was met for the first time.
	unrecorded ssh.PublicKey
}

func newHostCheck(h hop) (*hostCheck, error) {
	c := &hostCheck{hop: h, address: h.address()}
	if h.hostKeyAlias != "" {
		c.address = net.JoinHostPort(h.hostKeyAlias, "22")
	}
	unreadable := func(err error) error {
		return abi.Errorf(abi.NotConfigured, "reading the known hosts: %v", err).WithHint("correct the file; without it no host can be recognised")
	}
	var files []string
	lines := map[string][]string{}
	for _, file := range slices.Concat(h.knownHosts, h.globalKnownHosts) {
		switch text, err := os.ReadFile(file); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, unreadable(err)
		case strings.HasPrefix(string(text), "\ufeff"): // its first host would pass for a new one
			return nil, unreadable(fmt.Errorf("%s starts with a byte-order mark", file))
		default:
			files, lines[file] = append(files, file), strings.Split(string(text), "\n")
		}
	}
	var err error
	if c.lookup, err = knownhosts.New(files...); err != nil {
		return nil, unreadable(err)
	}
	// The refusal of a key that nobody has lists those that were expected.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // its size is right
	if refusal, ok := errors.AsType[*knownhosts.KeyError](c.lookup(c.address, &net.TCPAddr{}, nobody)); ok {
		for _, known := range refusal.Want {
			if text := lines[known.Filename]; known.Line <= len(text) && strings.HasPrefix(strings.TrimSpace(text[known.Line-1]), "@cert-authority") {
				c.authorities = append(c.authorities, known)
			} else {
				c.keys = append(c.keys, known)
			}
		}
	}
	return c, nil
}

// algorithms asks first for what can be verified. A server has several keys, and offering
// another than the recorded one would look like a change.
func (c *hostCheck) algorithms() []string {
	var certificates, known, others []string
	for _, algorithm := range slices.Concat([]string{ssh.KeyAlgoED25519}, ssh.SupportedAlgorithms().HostKeys) {
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-") {
			keyType = ssh.KeyAlgoRSA
		}
		switch {
		case slices.Contains(known, algorithm) || slices.Contains(others, algorithm):
		case strings.Contains(algorithm, "-cert-"):
			certificates = append(certificates, algorithm)
		case slices.ContainsFunc(c.keys, func(k knownhosts.KnownKey) bool { return k.Key.Type() == keyType }):
			known = append(known, algorithm)
		default:
			others = append(others, algorithm)
		}
	}
	if len(c.authorities) == 0 {
		certificates = nil
	}
	return slices.Concat(certificates, known, others)
}

func (c *hostCheck) verify(_ string, _ net.Addr, key ssh.PublicKey) error {
	// The files are matched by name. Behind a proxy there is no address to give.
	err := c.lookup(c.address, &net.TCPAddr{}, key)
	name, offered := knownhosts.Normalize(c.address), key.Type()+" "+ssh.FingerprintSHA256(key)
	mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return abi.Errorf(abi.Denied, "the host key of %s, %s, is refused: %v", name, offered, err).WithHint("ask the machine's administrator")
	case len(mismatch.Want) > 0:
		known := mismatch.Want[0]
		return abi.Errorf(abi.Denied, "the host key of %s has changed: it offers %s, which is not the one at %s:%d", name, offered, known.Filename, known.Line).
			WithHint("somebody may be intercepting the connection; if the machine's administrator confirms the key, run `ssh-keygen -f %s -R '%s'`", known.Filename, name)
	case c.hop.strict:
		return abi.Errorf(abi.Denied, "%s is not a known host, and StrictHostKeyChecking is on; it offers %s", name, offered).
			WithHint("connect once with ssh and confirm the key")
	case c.unrecorded != nil && ssh.FingerprintSHA256(c.unrecorded) != ssh.FingerprintSHA256(key):
		return abi.Errorf(abi.Denied, "the host key of %s changed during the connection", name).WithHint("ask the machine's administrator")
	}
	if c.unrecorded == nil {
		c.unrecorded = key
	}
	return nil
}

// record adds a new host to the user's file, and returns what to tell them.
func (c *hostCheck) record() (string, error) {
	if c.unrecorded == nil || len(c.hop.knownHosts) == 0 {
		return "", nil
	}
	file, name := c.hop.knownHosts[0], knownhosts.Normalize(c.address)
	entry := name
	if c.hop.hashHosts {
		entry = knownhosts.HashHostname(name)
	}
	if err := appendLine(file, entry+" "+string(ssh.MarshalAuthorizedKey(c.unrecorded))); err != nil {
		// Going on would trust whoever answers, every time.
		return "", abi.Errorf(abi.NotConfigured, "recording the host key of %s: %v", name, err).WithHint("make the file writable, or add the key to it")
	}
	return fmt.Sprintf("%s is a new host; its key, %s, is now in %s", name, ssh.FingerprintSHA256(c.unrecorded), file), nil
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if text, _ := os.ReadFile(path); len(text) > 0 && text[len(text)-1] != '\n' { // it may not exist yet
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}
