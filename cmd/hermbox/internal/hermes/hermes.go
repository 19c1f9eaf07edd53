// Package hermes installs the Python plugin through which Hermes Agent runs commands on
// hermbox's backends.
//
// Each of Hermes's environments is one session, named hermes-TASK-RANDOM. The plugin gives Hermes:
//
//   - returncode and exit_code; cwd and cwd_observed; and environment_recreated if the sandbox had gone;
//   - 126 or 125, with the reason as output, for a refusal or a failure;
//   - EnvironmentConnectionError, which Hermes shows as degraded, if no sandbox can be made;
//   - fetch_realpath and fetch_file for MEDIA, through hermbox's denylist.
//
// A command's input may be about 45 MiB. If the backend has lost skip_container_guards since Hermes started, Hermes
// did not ask, so a dangerous command is refused until Hermes restarts.
package hermes

import (
	"embed"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime"
)

//go:embed plugin/*.py plugin/plugin.yaml
var source embed.FS

const name = "hermbox"

// These keys are Hermes Agent's own. They decide whether it loads the plugin.
const (
	keyEnabled   = "plugins.enabled"
	keyDisabled  = "plugins.disabled"
	keyIsolation = "plugins.isolation"
)

// Install writes the plugin to the profile and enables it, and returns its folder.
// program is the hermbox that the plugin is to start.
func Install(rt *runtime.Runtime, program string) (dir string, _ error) {
	cfg, err := rt.Config()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(cfg.Profile(), "plugins", name)
	manager, err := rt.Plugins()
	if err != nil {
		return "", err
	}
	if _, err := manager.Find(name); err == nil {
		return "", abi.Errorf(abi.Invalid, "%s holds a backend plugin", dir).
			WithHint("run `hermbox plugins remove %s` first", name)
	}
	if err := enable(cfg); err != nil {
		return "", err
	}

	files, err := fs.Glob(source, "plugin/*")
	if err != nil {
		return "", err
	}
	for _, file := range files {
		content, err := source.ReadFile(file)
		if err == nil {
			err = statefile.Write(filepath.Join(dir, path.Base(file)), content)
		}
		if err != nil {
			return "", err
		}
	}
	// A path, because a search of PATH could find a program that a command has put there.
	return dir, statefile.Write(filepath.Join(dir, "program"), []byte(program))
}

// enable fails if Hermes Agent would not load the plugin.
func enable(cfg *config.Config) error {
	if slices.Contains(cfg.Strings(keyDisabled), name) {
		setting, _ := cfg.Get(keyDisabled)
		return abi.Errorf(abi.Denied, "plugins.disabled in %s names %s, so Hermes Agent would not load it",
			setting.Origin, name).
			WithHint("take it off that list")
	}
	if setting, _ := cfg.Get(keyIsolation); cfg.String(keyIsolation) == "host" {
		return abi.Errorf(abi.Denied, "plugins.isolation in %s is host, where Hermes Agent lets no plugin run commands",
			setting.Origin).
			WithHint("set it to in_process")
	}
	if slices.Contains(cfg.Strings(keyEnabled), name) {
		return nil
	}
	return cfg.Append(keyEnabled, name)
}
