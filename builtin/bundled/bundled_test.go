package bundled

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/runtime/plugins"
)

var update = flag.Bool("update", false, "rebuild the plugins whose sources have changed")

// Each file records a hash of its sources in its gzip comment. Comparing that, and
// not the module, keeps the test from failing with every release of Go.
func TestFilesMatchTheirSources(t *testing.T) {
	names, err := fs.Glob(files, "*.wasm.gz")
	if err != nil || len(names) == 0 {
		t.Fatalf("no plugins are embedded: %v", err)
	}
	for _, name := range names {
		dir := filepath.Join("..", "..", "plugins-wasm", strings.TrimSuffix(name, ".wasm.gz"))
		want := hashSources(t, dir)
		stored, _ := files.ReadFile(name)
		if archive, err := gzip.NewReader(bytes.NewReader(stored)); err == nil && archive.Comment == want {
			continue
		}
		if !*update {
			t.Errorf("%s is stale; run `go generate ./builtin/bundled`", name)
			continue
		}
		rebuild(t, dir, name, want)
	}
}

func hashSources(t *testing.T, dir string) string {
	list := exec.Command("go", "list", "-deps", "-f", `{{if not .Standard}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`, ".")
	list.Dir, list.Env = dir, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	sources, err := list.Output()
	if err != nil {
		t.Fatalf("listing the sources of %s: %v", dir, err)
	}
	hash := sha256.New()
	for path := range strings.Lines(string(sources) + filepath.Join(dir, plugins.ManifestFile)) {
		content, err := os.ReadFile(strings.TrimSpace(path))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(hash, "%d %s", len(content), content)
	}
	return fmt.Sprintf("sources sha256:%x", hash.Sum(nil))
}

func rebuild(t *testing.T, dir, name, sources string) {
	module, err := plugins.Build(t.Context(), dir, os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	archive, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	archive.Comment = sources
	if _, err := archive.Write(module); err != nil {
		t.Fatal(err)
	}
	archive.Close()
	if err := os.WriteFile(name, packed.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
}
