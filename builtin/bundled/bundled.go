// Package bundled holds the plugins that ship inside hermbox, built from plugins-wasm.
// They are committed so that go install alone gives a complete program.
package bundled

import (
	"cmp"
	"compress/gzip"
	"embed"
	"io"
	"io/fs"

	"github.com/hermbox/hermbox/internal/plugins"
)

//go:generate go test . -update

//go:embed *.wasm.gz
var files embed.FS

// Files returns the plugins, each as NAME.wasm.gz.
func Files() fs.FS { return files }

// Find unpacks a plugin, for an audit. It looks inside the files, because a plugin's name
// need not be its file's.
func Find(name string) (*plugins.File, error) {
	paths, err := fs.Glob(files, "*.wasm.gz")
	for _, path := range paths {
		if file, err := unpack(path); err != nil || file.Manifest().Name == name {
			return file, err
		}
	}
	return nil, cmp.Or(err, fs.ErrNotExist)
}

func unpack(path string) (*plugins.File, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	compressed, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	module, err := io.ReadAll(compressed)
	if err != nil {
		return nil, err
	}
	return plugins.Parse("bundled", module, nil)
}
