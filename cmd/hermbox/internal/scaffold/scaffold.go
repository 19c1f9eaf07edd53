// Package scaffold starts a new plugin: an HTTP backend in Go with a fake service, a test,
// and a copy of the SDK, so that it builds offline.
package scaffold

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox"
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
)

//go:embed all:template
var templates embed.FS

// Manifest returns the manifest that a new plugin of this name would have.
func Manifest(name string) (abi.Manifest, error) {
	if err := backend.CheckName(name); err != nil {
		return abi.Manifest{}, err
	}
	text, err := templates.ReadFile("template/plugin.yaml.txt")
	if err != nil {
		return abi.Manifest{}, err
	}
	m, err := manifest.Parse([]byte(filler(name).Replace(string(text))))
	if err != nil {
		return m, abi.AsError(err).WithHint("choose another name")
	}
	return m, nil
}

func filler(name string) *strings.Replacer {
	host := strings.ReplaceAll(name, "_", "-")
	return strings.NewReplacer("@name@", name, "@NAME@", strings.ToUpper(name), "@host@", host)
}

// Write makes the folder dir, which must not exist, with a plugin of the given name.
func Write(dir, name string) (err error) {
	if _, err := Manifest(name); err != nil {
		return err
	}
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
	if err := copyTree(filepath.Join(dir, "sdk"), hermbox.SDK(), ".", strings.NewReplacer()); err != nil {
		return err
	}
	return copyTree(dir, templates, "template", filler(name))
}

// copyTree drops the suffix that keeps templates from being compiled here, and the SDK's
// tests, which need all of hermbox.
func copyTree(dir string, files fs.FS, root string, fill *strings.Replacer) error {
	return fs.WalkDir(files, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
			return err
		}
		text, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		target := filepath.Join(dir, strings.TrimSuffix(strings.TrimPrefix(path, root+"/"), ".txt"))
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		return os.WriteFile(target, []byte(fill.Replace(string(text))), 0o644)
	})
}
