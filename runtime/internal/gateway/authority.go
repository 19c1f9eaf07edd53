package gateway

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
)

// An authority vouches for the gateway to one sandbox. Its name and key never change, so a certificate of
// it that a process read long ago still verifies what a new gateway presents.
type authority struct {
	key      *ecdsa.PrivateKey
	template x509.Certificate
}

func newAuthority(secret []byte) (*authority, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
	if err != nil {
		return nil, fmt.Errorf("the key of the sandbox's certificate authority: %w", err)
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	id := sha256.Sum256(public)
	return &authority{key, x509.Certificate{
		Subject:      pkix.Name{CommonName: fmt.Sprintf("hermbox sandbox %x", id[:6])},
		SubjectKeyId: id[:20],
		NotBefore:    time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(20, 0, 0),
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}}, nil
}

// certificate returns the authority's own, which is good for those hosts and the names below them only.
func (a *authority) certificate(hosts []egress.Rule) ([]byte, error) {
	c := a.template
	c.PermittedDNSDomainsCritical = true
	// An empty list would permit everything of its kind.
	c.PermittedDNSDomains = []string{"invalid"}
	c.PermittedIPRanges = []*net.IPNet{onlyAddress(netip.IPv4Unspecified())}
	for _, rule := range hosts {
		if _, err := netip.ParseAddr(rule.Host()); err != nil {
			c.PermittedDNSDomains = append(c.PermittedDNSDomains, rule.Host())
		}
		for _, address := range rule.Addresses() {
			c.PermittedIPRanges = append(c.PermittedIPRanges, onlyAddress(address))
			if address.IsLoopback() {
				c.PermittedDNSDomains = append(c.PermittedDNSDomains, egress.Localhost)
			}
		}
	}
	return x509.CreateCertificate(rand.Reader, &c, &c, a.key.Public(), a.key)
}

func onlyAddress(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}
}

// issue returns a certificate for one host.
func (a *authority) issue(host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	c := x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"hermbox gateway"}},
		NotBefore: a.template.NotBefore, NotAfter: a.template.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		c.IPAddresses = []net.IP{address}
	} else {
		c.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, &c, &a.template, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
