package ssh

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
)

// A hostCheck decides whether a server is the one that a hop names.
type hostCheck struct {
	hop hop
	// name is the host as known_hosts spells it, and portless the same without a port.
	name, portless string
	// keys are recorded under name. One of the portlessKeys will do if there are none, but
	// another key is then no change, since each port may have a server of its own.
	keys, portlessKeys   []knownHost
	authorities, revoked []knownHost
	// unrecorded is the key of a host that was met for the first time.
	unrecorded ssh.PublicKey
}

func newHostCheck(h hop) (*hostCheck, error) {
	c := &hostCheck{hop: h, name: h.host, portless: h.host}
	if h.hostKeyAlias != "" {
		c.name, c.portless = h.hostKeyAlias, h.hostKeyAlias
	} else if h.port != 22 {
		c.name = fmt.Sprintf("[%s]:%d", h.host, h.port)
	}
	known, err := readKnownHosts(slices.Concat(h.knownHosts, h.globalKnownHosts))
	if err != nil {
		return nil, abi.Errorf(abi.NotConfigured, "reading the known hosts: %w", err).
			WithHint("make the file readable; without it no host can be recognised")
	}
	for _, entry := range known {
		switch {
		case entry.marker == markerRevoked:
			c.revoked = append(c.revoked, entry)
		case entry.marker == markerAuthority && (entry.matches(c.name) || entry.matches(c.portless)):
			c.authorities = append(c.authorities, entry)
		case entry.marker == "" && entry.matches(c.name):
			c.keys = append(c.keys, entry)
		case entry.marker == "" && entry.matches(c.portless):
			c.portlessKeys = append(c.portlessKeys, entry)
		}
	}
	return c, nil
}

// algorithms asks first for what can be verified. A server has several keys, and offering
// another than the recorded one would look like a change.
func (c *hostCheck) algorithms() []string {
	expected := c.keys
	if len(expected) == 0 {
		expected = c.portlessKeys
	}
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
		case slices.ContainsFunc(expected, func(k knownHost) bool { return k.key.Type() == keyType }):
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

func containsKey(known []knownHost, key ssh.PublicKey) bool {
	return slices.ContainsFunc(known, func(k knownHost) bool { return sameKey(plainKey(k.key), key) })
}

func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

// verify follows ssh: if a certificate proves nothing, the key in it is judged by itself.
func (c *hostCheck) verify(_ string, _ net.Addr, presented ssh.PublicKey) error {
	key := plainKey(presented)
	offered := key.Type() + " " + ssh.FingerprintSHA256(key)
	certificate, certified := presented.(*ssh.Certificate)
	if containsKey(c.revoked, key) || certified && containsKey(c.revoked, certificate.SignatureKey) {
		return abi.Errorf(abi.Denied, "the host key of %s, %s, or its authority is revoked", c.name, offered).
			WithHint("ask the machine's administrator")
	}
	if certified {
		err := c.checkCertificate(certificate)
		if err == nil {
			return nil
		}
		offered += fmt.Sprintf(" (its certificate is refused: %v)", err)
	}
	switch {
	case containsKey(c.keys, key):
		return nil
	case len(c.keys) > 0:
		known := c.keys[0]
		return abi.Errorf(abi.Denied, "the host key of %s has changed: it offers %s, which is not the one at %s:%d",
			c.name, offered, known.file, known.line).
			WithHint("somebody may be intercepting the connection; if the machine's administrator confirms the key, "+
				"run `ssh-keygen -f %s -R '%s'`", known.file, c.name)
	case containsKey(c.portlessKeys, key):
		return nil
	case c.hop.strict:
		return abi.Errorf(abi.Denied, "%s is not a known host, and StrictHostKeyChecking is on; it offers %s",
			c.name, offered).
			WithHint("connect once with ssh and confirm the key")
	case c.unrecorded == nil:
		c.unrecorded = key
	case !sameKey(c.unrecorded, key):
		return abi.Errorf(abi.Denied, "the host key of %s changed during the connection", c.name).
			WithHint("ask the machine's administrator")
	}
	return nil
}

func (c *hostCheck) checkCertificate(certificate *ssh.Certificate) error {
	if certificate.CertType != ssh.HostCert {
		return errors.New("it is not a host's")
	}
	if !containsKey(c.authorities, certificate.SignatureKey) {
		return errors.New("its authority is not known")
	}
	principal := c.portless
	for _, pattern := range certificate.ValidPrincipals {
		if matchesPattern(pattern, c.portless) {
			principal = pattern
		}
	}
	return new(ssh.CertChecker).CheckCert(principal, certificate)
}

// record adds a new host to the user's file, and returns what to tell them.
func (c *hostCheck) record() (string, error) {
	if c.unrecorded == nil || len(c.hop.knownHosts) == 0 {
		return "", nil
	}
	file, name := c.hop.knownHosts[0], c.name
	entry := name
	if c.hop.hashHosts {
		entry = knownhosts.HashHostname(name)
	}
	if err := appendLine(file, entry+" "+string(ssh.MarshalAuthorizedKey(c.unrecorded))); err != nil {
		// Going on would trust whoever answers, every time.
		return "", abi.Errorf(abi.NotConfigured, "recording the host key of %s: %w", name, backenderr.Cause(err)).
			WithHint("make the file writable, or add the key to it")
	}
	return fmt.Sprintf("%s is a new host; its key, %s, is now in %s",
		name, ssh.FingerprintSHA256(c.unrecorded), file), nil
}
