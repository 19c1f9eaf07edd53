// Package scaffold starts a new plugin: a backend with its tests and all else that it needs to
// build offline.
package scaffold

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox"
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A template's files have the suffix .txt, which keeps them from being compiled here.
//
//go:embed all:templates
var templates embed.FS

// A Template is one language and kind of plugin.
type Template struct {
	// dir has the files. Those of kind give it its manifest.
	dir, kind string
	goSDK     bool
}

// Find returns the template for a language and a kind.
func Find(language, kind string) (Template, bool) {
	template, ok := map[[2]string]Template{
		{"go", "http"}:    {dir: "http", kind: "http", goSDK: true},
		{"go", "process"}: {dir: "process", kind: "process", goSDK: true},
		{"rust", "http"}:  {dir: "rust", kind: "http"},
	}[[2]string{strings.ToLower(language), strings.ToLower(kind)}]
	return template, ok
}

// Manifest returns the manifest that a new plugin of this name would have.
func (t Template) Manifest(name string) (abi.Manifest, error) {
	if err := backend.CheckName(name); err != nil {
		return abi.Manifest{}, err
	}
	text, err := templates.ReadFile(t.manifestPath())
	if err != nil {
		return abi.Manifest{}, err
	}
	m, err := manifest.Parse([]byte(filler(name).Replace(string(text))))
	if err != nil {
		return m, abi.AsError(err).WithHint("choose another name")
	}
	return m, nil
}

func (t Template) manifestPath() string { return path.Join("templates", t.kind, "plugin.yaml.txt") }

func filler(name string) *strings.Replacer {
	host := strings.ReplaceAll(name, "_", "-")
	return strings.NewReplacer("@name@", name, "@NAME@", strings.ToUpper(name), "@host@", host)
}

// Write makes the folder dir, which must not exist, with a plugin of the given name.
func (t Template) Write(dir, name string) (err error) {
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return abi.Errorf(abi.Invalid, "%s exists already", dir).
			WithHint("choose another name, or run this in another folder")
	} else if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(dir)
		}
	}()
	fill := filler(name)
	if t.goSDK {
		sdk := filepath.Join(dir, "sdk")
		if err := copyTree(sdk, hermbox.SDK(), ".", strings.NewReplacer()); err != nil {
			return err
		}
		if err := copyTree(sdk, templates, "templates/sdk", fill); err != nil {
			return err
		}
	}
	if err := copyFile(filepath.Join(dir, "plugin.yaml"), templates, t.manifestPath(), fill); err != nil {
		return err
	}
	return copyTree(dir, templates, "templates/"+t.dir, fill)
}

// copyTree leaves out the SDK's tests, which need all of hermbox.
func copyTree(dir string, files fs.FS, root string, fill *strings.Replacer) error {
	return fs.WalkDir(files, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
			return err
		}
		target := filepath.Join(dir, strings.TrimSuffix(strings.TrimPrefix(path, root+"/"), ".txt"))
		return copyFile(target, files, path, fill)
	})
}

func copyFile(target string, files fs.FS, path string, fill *strings.Replacer) error {
	text, err := fs.ReadFile(files, path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return os.WriteFile(target, []byte(fill.Replace(string(text))), 0o644)
}
