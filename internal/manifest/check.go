package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/backend"
)

// check returns the first fault in a manifest.
func check(m abi.Manifest) error {
	if err := backend.CheckName(m.Name); err != nil {
		return err
	}
	switch {
	case m.Kind != "backend":
		return errors.New(`kind must be "backend"`)
	case m.ABI < 1:
		return fmt.Errorf("abi must be %d", abi.Version)
	case m.Version == "":
		return errors.New("version is missing")
	case m.Transport != abi.Duplex && m.Transport != abi.Simple:
		return errors.New(`transport must be "duplex" or "simple"`)
	}
	return cmp.Or(
		checkText("version", m.Version),
		checkText("display_name", m.DisplayName),
		checkText("description", m.Description),
		checkText("setup", m.Setup...),
		checkText("cache_path_base", m.Flags.CachePathBase),
		checkStripped(m.Flags.StripEnvKeys),
		checkSettings(m),
		checkExclusive(m.Capabilities),
		checkOrigins(m, "http", m.Capabilities.HTTP),
		checkOrigins(m, "websocket", m.Capabilities.WebSocket),
		checkConfined(m),
		checkProcess(m),
	)
}

// checkText lets every surface show a manifest's words as they are.
func checkText(field string, texts ...string) error {
	const limit = 500
	for _, text := range texts {
		if len(text) > limit || plaintext.Line(text) != text {
			return fmt.Errorf("%s must be one line of at most %d bytes, with no control characters", field, limit)
		}
	}
	return nil
}

// needed are the variables that commands cannot do without. A plugin's
// strip_env_keys applies on every backend, even while the plugin is disabled.
var needed = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "TZ", "TMPDIR", "PWD"}

func isNeeded(name string) bool {
	name = strings.ToUpper(name)
	return slices.Contains(needed, name) || strings.HasPrefix(name, "LC_")
}

func checkStripped(names []string) error {
	for _, name := range names {
		if !isVariableName(name) {
			return fmt.Errorf("strip_env_keys: %q is not a variable's name", name)
		}
		if isNeeded(name) {
			return fmt.Errorf("strip_env_keys cannot name %s, which commands need", name)
		}
	}
	return nil
}

func isVariableName(name string) bool {
	return name != "" && len(name) <= 100 && strings.Trim(name, alphanumerics+"_") == ""
}

const alphanumerics = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

// checkExclusive keeps what a plugin learns of this machine from leaving it.
func checkExclusive(c abi.Capabilities) error {
	switch {
	case c.Confined != nil && c.Process != nil:
		return errors.New("the confined and process capabilities cannot be combined")
	case (c.Confined != nil || c.Process != nil) && len(c.HTTP)+len(c.WebSocket) > 0:
		return errors.New("neither confined nor process can be combined with http or websocket")
	}
	return nil
}

func checkConfined(m abi.Manifest) error {
	confined := m.Capabilities.Confined
	switch {
	case confined == nil:
		return nil
	case m.Flags.IsRemote || m.Flags.IsContainer:
		return errors.New("confined commands run on this machine, so is_remote and is_container must be false")
	case m.Transport != abi.Duplex:
		return errors.New(`the confined capability needs transport "duplex"`)
	}
	return checkText("reason", confined.Reason)
}
