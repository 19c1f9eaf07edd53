package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// An Authority vouches for any name.
type Authority struct {
	// CAFile has its certificate, for SSL_CERT_FILE.
	CAFile string
	Roots  *x509.CertPool

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	issued      sync.Map // from a name to a *tls.Certificate
}

// NewAuthority returns one that nothing trusts.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "test authority " + rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	a := &Authority{CAFile: filepath.Join(t.TempDir(), "ca.pem"), Roots: x509.NewCertPool()}
	a.key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's randomness never fails
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		t.Fatal(err)
	}
	if a.certificate, err = x509.ParseCertificate(der); err != nil {
		t.Fatal(err)
	}
	a.Roots.AddCert(a.certificate)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if err := os.WriteFile(a.CAFile, text, 0o644); err != nil {
		t.Fatal(err)
	}
	return a
}

// ServerConfig presents a certificate for whichever name a client asks for.
func (a *Authority) ServerConfig() *tls.Config {
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return a.issue(hello.ServerName)
	}}
}

func (a *Authority) issue(name string) (*tls.Certificate, error) {
	if found, ok := a.issued.Load(name); ok {
		return found.(*tls.Certificate), nil
	}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's randomness never fails
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: a.certificate.NotBefore, NotAfter: a.certificate.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	issued := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	a.issued.Store(name, issued)
	return issued, nil
}
