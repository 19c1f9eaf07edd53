// Package plugins builds, signs, audits and installs backend plugins.
//
// Most programs want the [Manager] that the runtime's Plugins method returns, and a
// [File] from [Read]. [Scan] and [Pins] are for the runtime itself.
//
// Nothing here runs a plugin.
//
// A managed plugin overrides a user's of the same name even while it is disabled or broken. Users' allow-lists and
// keys do not apply to it, but their denied capabilities do, since those only narrow. While the managed records are
// damaged, each user's last good copy keeps the names taken and the variables withheld, and never lets a plugin
// run.
//
// Hermes keeps its own plugins in the same folder, so one with no .wasm or with an __init__.py is left alone.
package plugins

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/textfile"
	"github.com/hermbox/hermbox/internal/wasm"
)

// The sizes of the largest plugin, and of the largest signature.
const (
	MaxSize          = wasm.MaxFileSize
	MaxSignatureSize = 16 << 10
)

// SignatureSuffix ends the name of the signature beside a plugin.
const SignatureSuffix = ".minisig"

// A File is a plugin in memory whose manifest is valid. Its bytes must not be changed.
type File struct {
	module, signature []byte
	source, digest    string
	manifest          abi.Manifest
}

// Parse reads a plugin, and its signature if it has one. source says where it is from,
// for messages and for later updates.
func Parse(source string, module, signature []byte) (*File, error) {
	if len(module) == 0 {
		return nil, notAPlugin(source, errors.New("the file is empty"))
	}
	text, err := wasm.Manifest(module)
	if err != nil {
		return nil, notAPlugin(source, err)
	}
	m, err := manifest.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &File{
		module:    module,
		signature: normalizeText(signature),
		source:    source,
		digest:    digestOf(module),
		manifest:  m,
	}, nil
}

func notAPlugin(source string, cause error) error {
	return abi.Errorf(abi.Invalid, "%s is not a plugin: %w", source, cause).
		WithHint("fetch it again, or make one with `hermbox plugins build` or `pack`")
}

func digestOf(module []byte) string { return fmt.Sprintf("%x", sha256.Sum256(module)) }

// normalizeText undoes what editors and version control do to a small text file.
func normalizeText(text []byte) []byte {
	return bytes.TrimSpace(bytes.ReplaceAll(textfile.Decode(text), []byte("\r\n"), []byte("\n")))
}

// Manifest returns the plugin's manifest.
func (f *File) Manifest() abi.Manifest { return f.manifest }

// Module returns the plugin's bytes.
func (f *File) Module() []byte { return f.module }

// Signature returns the plugin's signature, unchecked, or nothing.
func (f *File) Signature() []byte { return f.signature }

// SHA256 returns the digest of the plugin's bytes, in hexadecimal.
func (f *File) SHA256() string { return f.digest }

// Read reads a plugin with the signature beside it. path may also be a folder with one
// .wasm file; a plugin.yaml there becomes its manifest.
func Read(path string) (*File, error) {
	source, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	path = source
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		names := modulesIn(source)
		if len(names) != 1 {
			return nil, abi.Errorf(abi.Invalid, "%s has %d .wasm files, and must have one", source, len(names)).
				WithHint("name the file, or make it with `hermbox plugins build`")
		}
		path = filepath.Join(source, names[0])
	}
	return read(source, path, path != source)
}

// read reads the module at path, and packs it with the manifest beside it if that is wanted and there.
func read(source, path string, manifestBeside bool) (*File, error) {
	module, err := readFile(path, MaxSize)
	if err != nil {
		return nil, err
	}
	signature, err := readFile(path+SignatureSuffix, MaxSignatureSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if manifestBeside {
		if module, err = withFolderManifest(filepath.Dir(path), module); err != nil {
			return nil, err
		}
	}
	return Parse(source, module, signature)
}

func withFolderManifest(dir string, module []byte) ([]byte, error) {
	text, err := readManifest(filepath.Join(dir, ManifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return module, nil
	} else if err != nil {
		return nil, err
	}
	if module, err = Pack(module, text); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return module, nil
}

func modulesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed has none
	for _, entry := range entries {
		if !entry.IsDir() && strings.EqualFold(filepath.Ext(entry.Name()), ".wasm") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// openRegular does not wait for a named pipe's writer.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, fmt.Errorf("%w: %w", abi.Errorf(abi.Invalid, "cannot read %s", path), pathErr.Err)
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, nil, abi.Errorf(abi.Invalid, "%s is not a regular file", path)
	}
	return file, info, nil
}

func readFile(path string, limit int64) ([]byte, error) {
	file, info, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, abi.Errorf(abi.LimitExceeded, "%s is larger than the limit of %s", path, sizeText(limit))
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, nil
}

func sizeText(size int64) string {
	if size < 1<<20 {
		return fmt.Sprint(size>>10, " KiB")
	}
	return fmt.Sprint(size>>20, " MiB")
}
