package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/backend"
)

// The settings that come with the confined capability. The host reads them, and
// supplies their defaults, so that a plugin has no say in what a command may touch.
const (
	ConfinedRead      = "read"
	ConfinedWrite     = "write"
	ConfinedEnv       = "env"
	ConfinedNetwork   = "network"
	ConfinedHide      = "hide"
	ConfinedMemory    = "memory"
	ConfinedProcesses = "processes"
)

func confinedSettings() map[string]abi.Setting {
	return map[string]abi.Setting{
		ConfinedRead:  {Type: "list", Description: "Further paths that commands may read and run"},
		ConfinedWrite: {Type: "list", Description: "Further paths that commands may change"},
		ConfinedEnv:   {Type: "map", Description: "Variables to set for commands"},
		ConfinedHide:  {Type: "list", Description: "Paths in the workspace that commands may not open"},
		ConfinedNetwork: {
			Type: "bool", Default: false,
			Description: "Whether commands may use this machine's network, its loopback included",
		},
		ConfinedMemory: {
			Type: "int", Default: 0,
			Description: "Megabytes of memory for all commands together; 0 suits the machine",
		},
		ConfinedProcesses: {
			Type: "int", Default: 0,
			Description: "Processes and threads for all commands together; 0 suits the machine",
		},
	}
}

// Settings returns all of a backend's settings, its own and its capabilities'.
func Settings(m abi.Manifest) map[string]abi.Setting {
	all := map[string]abi.Setting{}
	maps.Copy(all, m.Settings)
	if m.Capabilities.Confined != nil {
		maps.Copy(all, confinedSettings())
	}
	return all
}

// Key returns the configuration key of one of a backend's settings.
func Key(m abi.Manifest, setting string) string { return m.Key(setting) }

func checkSettings(m abi.Manifest) error {
	const limit = 64
	if len(m.Settings) > limit {
		return fmt.Errorf("there are more than %d settings", limit)
	}
	if m.ShortName != "" && !strings.HasPrefix(m.Name, m.ShortName+"_") {
		return errors.New("short_name must be name up to one of its underscores")
	}
	types := []string{"string", "int", "float", "bool", "list", "map", "url"}
	for _, name := range slices.Sorted(maps.Keys(m.Settings)) {
		setting := m.Settings[name]
		if err := cmp.Or(backend.CheckName(name), checkText("description", setting.Description)); err != nil {
			return fmt.Errorf("settings: %w", err)
		}
		if !slices.Contains(types, setting.Type) {
			return fmt.Errorf("settings.%s: type must be one of %s", name, strings.Join(types, ", "))
		}
		if _, taken := confinedSettings()[name]; taken && m.Capabilities.Confined != nil {
			return fmt.Errorf("settings.%s belongs to the confined capability", name)
		}
		if collides(m, name) {
			return fmt.Errorf("settings.%s would be set as %s, which is not this plugin's key", name, Key(m, name))
		}
		if err := cmp.Or(checkDefault(setting), checkVariable(m, setting)); err != nil {
			return fmt.Errorf("settings.%s: %w", name, err)
		}
	}
	return nil
}

// generalKeys are the keys under terminal that belong to no backend.
const generalKeys = `env_passthrough lifetime_seconds degraded_mode temp_dir sandbox_dir remote_home
	persistent_shell credential_files shell_init_files auto_source_bashrc home_mode
	daemon_term_grace_seconds oneshot_completion_wait_seconds sync_back_max_bytes font_family
	client_env_passthrough process_wait_auto_notify env_type sudo_password network_allow network_credentials
	checkpoints checkpoint_file_mb checkpoint_store_mb checkpoint_days`

// keyOwners maps the first word of a family of keys to the backend that may declare them.
var keyOwners = map[string]string{
	"container": "", "local": "local", "docker": "docker", "ssh": "ssh", "singularity": "singularity", "modal": "modal",
	"daytona": "daytona", "vercel": "vercel_sandbox", "jail": "jail", "kubernetes": "kubernetes",
}

// collides reports whether a setting's key is hermbox's own, or a built-in backend's.
func collides(m abi.Manifest, setting string) bool {
	family, _, _ := strings.Cut(m.Name, "_")
	owner, taken := keyOwners[family]
	return taken && owner != m.Name ||
		slices.Contains(strings.Fields(generalKeys), strings.TrimPrefix(m.Key(setting), "terminal."))
}

// checkVariable keeps a setting from being a way to read the environment.
func checkVariable(m abi.Manifest, setting abi.Setting) error {
	own := strings.ToUpper(cmp.Or(m.ShortName, m.Name)) + "_"
	switch name := setting.Env; {
	case name == "":
	case setting.Type != "string" && setting.Type != "url":
		return errors.New("only a string or a url can have env")
	case !isVariableName(name) || name != strings.ToUpper(name) || !strings.HasPrefix(name, own):
		return fmt.Errorf("env must be a variable's name in upper case that starts with %s", own)
	case credential.IsSecretName(name) || slices.Contains(Credentials(m), name):
		return fmt.Errorf("env cannot be %s, since the plugin sees its settings", name)
	case m.Capabilities.Process != nil:
		return errors.New("env cannot be combined with the process capability, which lists its own variables")
	}
	return nil
}

// checkDefault refuses a default that the configuration could not take, which would
// stop every backend and not only this one.
func checkDefault(setting abi.Setting) error {
	var (
		fits  bool
		texts []any
	)
	switch value := setting.Default.(type) {
	case nil:
		return nil
	case bool:
		fits = setting.Type == "bool"
	case int:
		fits = setting.Type == "float" || setting.Type == "int" && math.Abs(float64(value)) < 1<<53
	case float64:
		fits = setting.Type == "float" && !math.IsNaN(value) && !math.IsInf(value, 0)
	case string:
		u, err := url.Parse(value)
		fits = setting.Type == "string" || setting.Type == "url" && (value == "" ||
			err == nil && u.Scheme != "" && u.Host != "")
		texts = []any{value}
	case []any:
		fits, texts = setting.Type == "list", value
	case map[string]any:
		fits = setting.Type == "map"
		for _, key := range slices.Sorted(maps.Keys(value)) {
			texts = append(texts, key, value[key])
		}
	}
	if !fits {
		return fmt.Errorf("the default is not of type %s", setting.Type)
	}
	for _, item := range texts {
		text, ok := item.(string)
		if !ok {
			return errors.New("the default may hold only strings; put its items in quotes")
		}
		if err := checkText("the default", text); err != nil {
			return err
		}
	}
	return nil
}
