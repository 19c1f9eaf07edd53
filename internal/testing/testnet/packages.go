package testnet

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"
)

// Greeting is what the one package on each server holds.
const Greeting = "hello from the mirror"

// RequireToken serves only requests that have the token, as a bearer token or as a Basic password.
func RequireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token && r.Header.Get("Authorization") != "Bearer "+token {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func file(contentType string, content []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(content) // the client reports a failure
	})
}

// NPMRegistry has the package "greeting", which exports [Greeting].
func NPMRegistry(host string) http.Handler {
	tarball := gzippedTar(map[string]string{
		"package/package.json": `{"name": "greeting", "version": "1.0.0"}`,
		"package/index.js":     fmt.Sprintf("module.exports = %q\n", Greeting),
	})
	sum := sha512.Sum512(tarball)
	mux := http.NewServeMux()
	mux.Handle("/greeting/-/greeting-1.0.0.tgz", file("application/octet-stream", tarball))
	mux.Handle("/greeting", file("application/json", fmt.Appendf(nil, `{
		"name": "greeting", "dist-tags": {"latest": "1.0.0"},
		"versions": {"1.0.0": {"name": "greeting", "version": "1.0.0", "dist": {
			"tarball": "https://%s/greeting/-/greeting-1.0.0.tgz", "integrity": "sha512-%s"}}}}`,
		host, base64.StdEncoding.EncodeToString(sum[:]))))
	return mux
}

// PythonIndex has, under /simple, the package "greeting", whose text is [Greeting].
func PythonIndex() http.Handler {
	const wheel, info = "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info/"
	mux := http.NewServeMux()
	mux.Handle("/simple/greeting/", file("text/html", fmt.Appendf(nil, `<a href="/files/%[1]s">%[1]s</a>`, wheel)))
	mux.Handle("/files/"+wheel, file("application/zip", zipOf(map[string]string{
		"greeting.py":     fmt.Sprintf("text = %q\n", Greeting),
		info + "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   "",
	})))
	return mux
}

// GoProxy has corp.example/greeting v1.0.0, whose file greeting.txt holds [Greeting].
func GoProxy() http.Handler {
	const version, mod = "/corp.example/greeting/@v/v1.0.0", "module corp.example/greeting\n"
	mux := http.NewServeMux()
	mux.Handle(version+".info", file("application/json", []byte(`{"Version": "v1.0.0"}`)))
	mux.Handle(version+".mod", file("text/plain", []byte(mod)))
	mux.Handle(version+".zip", file("application/zip", zipOf(map[string]string{
		"corp.example/greeting@v1.0.0/go.mod": mod, "corp.example/greeting@v1.0.0/greeting.txt": Greeting,
	})))
	return mux
}

// GitServer has /greeting.git, whose file greeting.txt holds [Greeting], and takes pushes to it.
// It returns the repository's directory too.
func GitServer(t testing.TB) (_ http.Handler, repository string) {
	t.Helper()
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	root := t.TempDir()
	env := []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=tester", "GIT_CONFIG_NOSYSTEM=1"}
	repository = root + "/greeting.git"
	create := exec.Command(git, "init", "--bare", "--initial-branch=main", repository)
	fill := exec.Command(git, "-C", repository, "fast-import")
	fill.Stdin = strings.NewReader("commit refs/heads/main\ncommitter T <t@corp.example> 0 +0000\ndata 0\n" +
		fmt.Sprintf("M 644 inline greeting.txt\ndata %d\n%s\n", len(Greeting), Greeting))
	for _, cmd := range []*exec.Cmd{create, fill} {
		cmd.Env = env
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", cmd, err, output)
		}
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A large push comes in chunks, and CGI needs a length.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}), repository
}

// Writing an archive to memory fails only on a bad name, which no client would then accept.

func gzippedTar(files map[string]string) []byte {
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = io.WriteString(archive, content)
	}
	archive.Close()
	compressed.Close()
	return data.Bytes()
}

func zipOf(files map[string]string) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, content := range files {
		if entry, err := archive.Create(name); err == nil {
			_, _ = io.WriteString(entry, content)
		}
	}
	archive.Close()
	return data.Bytes()
}
