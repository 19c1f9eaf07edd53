// Package manifest reads a plugin's manifest, and refuses one that is malformed or
// claims what no plugin may have.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
)

// maxSize bounds a manifest's text.
const maxSize = 64 << 10

// Parse reads and checks a manifest, and fills in the flags that it leaves out.
func Parse(text []byte) (abi.Manifest, error) {
	if len(text) > maxSize {
		return abi.Manifest{}, abi.Errorf(abi.LimitExceeded, "the manifest is larger than %d KiB", maxSize>>10)
	}
	// A misspelt flag or capability must not pass for one that was left out.
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	m := abi.Manifest{Flags: abi.Flags{IsRemote: true, IsContainer: true, SkipContainerGuards: true}}
	switch err := decoder.Decode(&m); {
	case m.ABI > abi.Version: // its unknown fields are no fault
		return abi.Manifest{}, abi.Errorf(abi.Unsupported, "the plugin needs ABI %d, and this hermbox has ABI %d",
			m.ABI, abi.Version).
			WithHint("upgrade hermbox, or use an older version of the plugin")
	case errors.Is(err, io.EOF):
		return abi.Manifest{}, invalid(errors.New("it is empty"))
	case err != nil:
		return abi.Manifest{}, invalid(err)
	case !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		return abi.Manifest{}, invalid(errors.New("it holds more than one document"))
	}
	if m.Flags.SkipContainerGuards && !m.Flags.IsContainer {
		// It follows is_container, unless it is written out.
		var written struct{ Flags abi.Flags }
		_ = yaml.Unmarshal(text, &written) // it has been read once
		m.Flags.SkipContainerGuards = written.Flags.SkipContainerGuards
	}
	if m.DisplayName == "" {
		m.DisplayName = m.Name
	}
	if err := check(m); err != nil {
		return abi.Manifest{}, invalid(err)
	}
	return m, nil
}

func invalid(err error) error {
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		err = errors.New(typeErr.Errors[0])
	}
	cause := abi.AsError(err)
	if cause.Hint == "" {
		cause.Hint = "correct plugin.yaml and build the plugin again"
	}
	message := plaintext.Cut(strings.TrimPrefix(cause.Message, "yaml: "), 300)
	return &abi.Error{Kind: abi.Invalid, Message: fmt.Sprint("the manifest is not valid: ", message), Hint: cause.Hint}
}
