package docker

import (
	"os"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

func TestChangedCertificatesAreReadAgain(t *testing.T) {
	dir, d, sandbox := t.TempDir(), &docker{}, sandboxWith(nil, abi.Resources{})
	sandbox.Host = environment{variables: map[string]string{ // nothing is dialled
		"DOCKER_HOST": "tcp://engine.invalid:2376", "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": dir,
	}}
	first, err := d.engine(sandbox)
	if again, _ := d.engine(sandbox); err != nil || again != first {
		t.Fatalf("the client was not kept: %v", err)
	}
	if err := os.WriteFile(dir+"/ca.pem", []byte("no certificate"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := d.engine(sandbox); err == nil {
		t.Error("the earlier certificates are still used")
	}
}
