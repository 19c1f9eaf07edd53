package gateway

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/internal/uplink"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAuthorityIsTrustedForItsHostsOnly(t *testing.T) {
	dir := t.TempDir()
	authorityKey := must(LoadSeed(dir)).AuthorityKey()
	request := Request{AuthorityKey: authorityKey, Rules: egress.Rules{Credentials: []egress.Binding{
		{Variable: "A", Hosts: []egress.Rule{
			must(egress.ParseRule("api.example")), must(egress.ParseRule("10.0.0.7")),
		}},
	}}}
	// The user's own file for Node holds a key too.
	usersOwn, company := filepath.Join(dir, "own.pem"), must(os.ReadFile(testnet.NewAuthority(t).CAFile))
	const key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
	if err := os.WriteFile(usersOwn, append([]byte(key), company...), 0o600); err != nil {
		t.Fatal(err)
	}
	getenv := func(name string) string { return map[string]string{"NODE_EXTRA_CA_CERTS": usersOwn}[name] }
	if err := WriteTrust(dir, request, getenv); err != nil {
		t.Fatal(err)
	}
	bundle := must(os.ReadFile(filepath.Join(uplink.TrustDir(dir), bundleName)))
	if text := string(bundle); strings.Contains(text, "PRIVATE") || !strings.Contains(text, string(company)) {
		t.Error("the bundle has the user's key, or lacks their certificate")
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	verify := func(sandboxDir, host string) error {
		issued := must(must(newAuthority(must(LoadSeed(sandboxDir)).AuthorityKey())).issue(host))
		_, err := must(x509.ParseCertificate(issued.Certificate[0])).Verify(x509.VerifyOptions{Roots: roots,
			DNSName: host})
		return err
	}
	for host, want := range map[string]bool{
		"api.example": true, "10.0.0.7": true, "other.example": false, "10.0.0.8": false,
	} {
		if err := verify(dir, host); (err == nil) != want {
			t.Errorf("%s: got %v", host, err)
		}
	}
	if verify(t.TempDir(), "api.example") == nil {
		t.Error("another sandbox's authority is trusted")
	}
}
