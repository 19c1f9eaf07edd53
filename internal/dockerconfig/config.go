// Package dockerconfig reads what the docker command keeps: its choice of engine, and the
// credentials of `docker login`.
package dockerconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/textfile"
)

// A Config is the part of the docker command's config.json that hermbox follows.
type Config struct {
	CurrentContext string
	Auths          map[string]struct{ Auth, IdentityToken string }
	CredsStore     string
	CredHelpers    map[string]string
}

// Dir returns the folder of the configuration. It is never relative by default, which would let a
// project choose the engine.
func Dir(getenv func(string) string) string {
	if dir := getenv("DOCKER_CONFIG"); dir != "" {
		return dir
	}
	return filepath.Join(cmp.Or(getenv("HOME"), getenv("USERPROFILE"), "/"), ".docker")
}

// Read reads config.json.
func Read(getenv func(string) string) (config Config, _ error) {
	err := ReadJSON(filepath.Join(Dir(getenv), "config.json"), &config)
	return config, err
}

// ReadJSON takes a missing or blank file for an empty object.
func ReadJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if text = bytes.TrimSpace(textfile.Decode(text)); err == nil && len(text) > 0 {
		err = json.Unmarshal(text, into)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return abi.Errorf(abi.NotConfigured, "reading %s: %w", path, err).WithHint("correct the file, or remove it")
	}
	return nil
}
