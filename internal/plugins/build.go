package plugins

import (
	"context"
	"path/filepath"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/wasm"
)

// ManifestFile is the name of a plugin's manifest beside its source.
const ManifestFile = "plugin.yaml"

// Pack returns a plugin: the module, written in any language, with its manifest inside.
func Pack(module, manifestText []byte) ([]byte, error) {
	if _, err := manifest.Parse(manifestText); err != nil {
		return nil, err
	}
	packed, err := wasm.Pack(module, manifestText)
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "%w", err).WithHint("give the .wasm file that the compiler made")
	}
	return packed, nil
}

// PackFiles is [Pack] for files.
func PackFiles(modulePath, manifestPath string) ([]byte, error) {
	manifestText, err := readManifest(manifestPath)
	if err != nil {
		return nil, err
	}
	module, err := readFile(modulePath, MaxSize)
	if err != nil {
		return nil, err
	}
	return Pack(module, manifestText)
}

// readManifest leaves the exact limit to package manifest.
func readManifest(path string) ([]byte, error) { return readFile(path, 1<<20) }

// Build compiles the Go package or Rust crate in dir, and packs it with the manifest there. The
// same source and compiler give the same bytes. env is the compiler's environment.
func Build(ctx context.Context, dir string, env []string) ([]byte, error) {
	manifestText, err := readManifest(filepath.Join(dir, ManifestFile))
	if err != nil {
		return nil, abi.AsError(err).WithHint("name a plugin's folder, or start one with `hermbox plugins new`")
	}
	if _, err := manifest.Parse(manifestText); err != nil {
		return nil, err
	}
	module, err := compile(ctx, dir, env)
	if err != nil {
		return nil, err
	}
	return Pack(module, manifestText)
}
