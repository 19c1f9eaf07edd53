package testhost

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"runtime"
	"strings"
	"testing"
)

// The account that the registry asks for.
const (
	RegistryUser     = "puller"
	RegistryPassword = "registry-password"
)

// Registry returns the address of a registry that only the engine can reach. Its one
// image, which is like [Image], goes by any name with the tag "latest".
func (e *Engine) Registry(t testing.TB) string {
	t.Helper()
	address, err := e.registry()
	if err != nil {
		t.Fatalf("starting the registry: %v", err)
	}
	return address
}

func (e *Engine) startRegistry() (string, error) {
	listener, err := listenBeside(e.Socket)
	if err != nil {
		return "", err
	}
	// The engine has the first layer already; the second it must fetch.
	var second, compressed bytes.Buffer
	archive := tar.NewWriter(&second)
	_ = archive.WriteHeader(&tar.Header{Name: "pulled", Mode: 0o644}) // writing to memory cannot fail
	archive.Close()
	zip := gzip.NewWriter(&compressed)
	_, _ = zip.Write(second.Bytes())
	zip.Close()

	digest := func(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
	blobs := map[string][]byte{}
	describe := func(kind string, content []byte) string {
		blobs[digest(content)] = content
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "size": %d, "digest": %q}`, kind,
			len(content), digest(content))
	}
	config := fmt.Appendf(nil,
		`{"os": "linux", "architecture": %q, "config": {}, "rootfs": {"type": "layers", "diff_ids": [%q, %q]}}`,
		runtime.GOARCH, digest(e.layer), digest(second.Bytes()))
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s, %s]}`,
		manifestType, describe("config.v1+json", config),
		describe("layer.v1.tar", e.layer), describe("layer.v1.tar+gzip", compressed.Bytes()))
	blobs["latest"], blobs[digest(manifest)] = manifest, manifest

	//nolint:errcheck // it serves until the tests end
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fail := func(status int, code string) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"errors": [{"code": %q, "message": %q}]}`, code, strings.ToLower(code))
		}
		content, ok := blobs[path.Base(r.URL.Path)]
		switch user, password, _ := r.BasicAuth(); {
		case user != RegistryUser || password != RegistryPassword:
			w.Header().Set("WWW-Authenticate", `Basic realm="tests"`)
			fail(http.StatusUnauthorized, "UNAUTHORIZED")
		case ok:
			w.Header().Set("Content-Type", manifestType) // of a blob, nobody asks
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			w.Header().Set("Docker-Content-Digest", digest(content))
			_, _ = w.Write(content)
		case r.URL.Path != "/v2/":
			fail(http.StatusNotFound, "MANIFEST_UNKNOWN")
		}
	}))
	return listener.Addr().String(), nil
}
