package bundled

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/wasm"
)

var update = flag.Bool("update", false, "rebuild the plugins whose sources have changed")

// folders are those of plugins-wasm that are bundled.
var folders = []string{"daytona", "e2b", "jail", "kubernetes", "singularity", "vercel"}

// Each file records a hash of its sources in its gzip comment. Comparing that, and
// not the module, keeps the test from failing with every release of Go.
func TestFilesMatchTheirSources(t *testing.T) {
	if names, _ := fs.Glob(files, "*"); len(names) > len(folders) {
		t.Errorf("the files are %q, and the plugins only %q", names, folders)
	}
	for _, folder := range folders {
		name, dir := folder+".wasm.gz", filepath.Join("..", "..", "plugins-wasm", folder)
		want := hashSources(t, dir)
		stored, _ := files.ReadFile(name)
		if archive, err := gzip.NewReader(bytes.NewReader(stored)); err == nil && archive.Comment == want {
			if ready, _ := manifest.FromGzipExtra(archive.Extra); reflect.DeepEqual(ready, parseManifest(t, dir)) {
				continue
			}
		}
		if !*update {
			t.Errorf("%s is stale; run `go generate ./builtin/bundled`", name)
			continue
		}
		rebuild(t, dir, name, want)
	}
}

func parseManifest(t testing.TB, dir string) abi.Manifest {
	text, err := os.ReadFile(filepath.Join(dir, plugins.ManifestFile))
	if err != nil {
		t.Fatal(err)
	}
	m, err := manifest.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// listSources returns the paths of a plugin's sources, a line each.
func listSources(t *testing.T, dir string) string {
	if crate, _ := filepath.Glob(filepath.Join(dir, "src", "*.rs")); crate != nil {
		return strings.Join(append(crate, filepath.Join(dir, "Cargo.toml")), "\n") + "\n"
	}
	list := exec.Command("go", "list", "-deps", "-f", `{{if not .Standard}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`, ".")
	list.Dir, list.Env = dir, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	sources, err := list.Output()
	if err != nil {
		t.Fatalf("listing the sources of %s: %v", dir, err)
	}
	return string(sources)
}

func hashSources(t *testing.T, dir string) string {
	hash := sha256.New()
	for path := range strings.Lines(listSources(t, dir) + filepath.Join(dir, plugins.ManifestFile)) {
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
	archive.Comment, archive.Extra = sources, manifest.GzipExtra(parseManifest(t, dir))
	_, _ = archive.Write(module) // Close reports any error
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	// Half a file would keep every runtime from opening.
	if err := cmp.Or(os.WriteFile(name+".new", packed.Bytes(), 0o644), os.Rename(name+".new", name)); err != nil {
		t.Fatal(err)
	}
}

// BenchmarkManifests is what every run spends on them, beside what it would without the gzip header's copy.
func BenchmarkManifests(b *testing.B) {
	measure := func(name string, read func(*gzip.Reader) bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, folder := range folders {
					file, _ := files.Open(folder + ".wasm.gz")
					if archive, err := gzip.NewReader(file); err != nil || !read(archive) {
						b.Fatalf("%s has no manifest: %v", folder, err)
					}
				}
			}
		})
	}
	measure("header", func(archive *gzip.Reader) bool {
		_, ok := manifest.FromGzipExtra(archive.Extra)
		return ok
	})
	measure("module", func(archive *gzip.Reader) bool {
		text, _ := wasm.LeadingManifest(archive) // Parse refuses an empty one
		_, err := manifest.Parse(text)
		return err == nil
	})
}
