package policy

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/wasmbackend"
)

// addBundled reads the manifests of the bundled plugins, and no more of them.
func (l *Loader) addBundled(files fs.FS) error {
	if files == nil {
		return nil
	}
	names, err := fs.Glob(files, "*.wasm.gz")
	if err != nil {
		return err
	}
	for _, name := range names {
		m, err := bundledManifest(files, name)
		if err != nil {
			return fmt.Errorf("the bundled plugin %s: %w", name, err)
		}
		p := wasmbackend.New(m, func() (wasm.Source, error) {
			if err := l.Last().pins().CheckCapabilities(m); err != nil {
				return wasm.Source{}, err
			}
			return bundledSource(files, name)
		}, l.pluginHost())
		l.builtin = append(l.builtin, backend.Entry{Backend: p, Origin: backend.Bundled})
	}
	return nil
}

func bundledManifest(files fs.FS, name string) (abi.Manifest, error) {
	file, err := files.Open(name)
	if err != nil {
		return abi.Manifest{}, err
	}
	defer file.Close()
	module, err := gzip.NewReader(file)
	if err != nil {
		return abi.Manifest{}, err
	}
	if m, ok := manifest.FromGzipExtra(module.Extra); ok {
		return m, nil
	}
	text, err := wasm.LeadingManifest(module)
	if err != nil {
		return abi.Manifest{}, err
	}
	return manifest.Parse(text)
}

// bundledSource is known by its compressed bytes, so that a warm cache spares the
// time to inflate them.
func bundledSource(files fs.FS, name string) (wasm.Source, error) {
	compressed, err := fs.ReadFile(files, name)
	return wasm.Source{
		Digest: fmt.Sprintf("%x", sha256.Sum256(compressed)),
		Read: func() ([]byte, error) {
			module, err := gzip.NewReader(bytes.NewReader(compressed))
			if err != nil {
				return nil, err
			}
			return io.ReadAll(io.LimitReader(module, wasm.MaxFileSize+1))
		},
	}, err
}

func (l *Loader) pluginHost() wasmbackend.Host {
	return wasmbackend.Host{
		CacheDir: l.dirs.State("compiled"),
		Limits:   wasm.DefaultLimits(),
		Log: func(name, line string) {
			l.logger.Debug(l.Last().Printable(line), "plugin", name)
		},
	}
}
