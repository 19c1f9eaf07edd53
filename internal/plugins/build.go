package plugins

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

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

// Build compiles the Go package in dir, and packs it with the manifest there. The
// same source and Go version give the same bytes. env is the compiler's environment.
func Build(ctx context.Context, dir string, env []string) ([]byte, error) {
	manifestText, err := readManifest(filepath.Join(dir, ManifestFile))
	if err != nil {
		return nil, abi.AsError(err).WithHint("name a plugin's folder, or start one with `hermbox plugins new`")
	}
	if _, err := manifest.Parse(manifestText); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "hermbox-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	output := filepath.Join(scratch, "plugin.wasm")
	compiler := exec.CommandContext(ctx, "go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -buildid=", "-o", output, ".")
	compiler.Dir = dir
	compiler.Env = slices.Concat(env, []string{"CGO_ENABLED=0", "GOOS=wasip1", "GOARCH=wasm"})
	if messages, err := compiler.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		return nil, abi.Errorf(abi.NotConfigured, "the go command is not in PATH").WithHint("install Go 1.26 or later")
	} else if err != nil {
		return nil, abi.Errorf(abi.Invalid, "go build: %w\n%s", err, messages)
	}
	module, err := os.ReadFile(output)
	if err != nil {
		return nil, err
	}
	return Pack(module, manifestText)
}
