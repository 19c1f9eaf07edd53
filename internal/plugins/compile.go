package plugins

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// compile builds the Rust crate in dir, or if there is none, the Go package.
func compile(ctx context.Context, dir string, env []string) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(dir, "Cargo.toml")); err == nil {
		return compileRust(ctx, dir, env)
	}
	return compileGo(ctx, dir, env)
}

func compileGo(ctx context.Context, dir string, env []string) ([]byte, error) {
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
	if _, err := runCompiler(compiler, "install Go 1.26 or later"); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

const rustTarget = "wasm32-unknown-unknown"

func compileRust(ctx context.Context, dir string, env []string) ([]byte, error) {
	compiler := exec.CommandContext(ctx, "cargo", "build", "--lib", "--release", "--quiet", "--target="+rustTarget,
		"--message-format=json-render-diagnostics")
	compiler.Dir, compiler.Env = dir, env
	messages, err := runCompiler(compiler, "install Rust, with the target "+rustTarget)
	if err != nil {
		return nil, err
	}
	// Cargo's settings may put the module anywhere. The crate's own is built last.
	var module string
	for line := range bytes.Lines(messages) {
		var artifact struct{ Filenames []string }
		_ = json.Unmarshal(line, &artifact) // a build script may print anything
		for _, name := range artifact.Filenames {
			if strings.HasSuffix(name, ".wasm") {
				module = name
			}
		}
	}
	if module == "" {
		return nil, abi.Errorf(abi.Invalid, "cargo built no module").
			WithHint(`put crate-type = ["cdylib"] under [lib] in Cargo.toml`)
	}
	return readFile(module, MaxSize)
}

// runCompiler returns its stdout.
func runCompiler(compiler *exec.Cmd, howToInstall string) ([]byte, error) {
	var messages strings.Builder
	compiler.Stderr = &messages
	output, err := compiler.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, abi.Errorf(abi.NotConfigured, "the %s command is not in PATH", compiler.Args[0]).
			WithHint("%s", howToInstall)
	}
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "%s build: %w\n%s", compiler.Args[0], err, messages.String())
	}
	return output, nil
}
