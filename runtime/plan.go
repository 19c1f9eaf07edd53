package runtime

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/config"
)

// plan asks what the target's backend makes of its settings.
func (r *Runtime) plan(t *target, workspace string) (err error) {
	if t.sandbox, err = r.blankSandbox(t.policy, t.backend); err != nil {
		return err
	}
	t.sandbox.Workspace = workspace
	if planner, ok := t.backend.Backend.(backend.Planner); ok {
		t.plan, err = planner.Plan(t.sandbox)
	} else {
		t.plan = defaultPlan(t.backend.Manifest(), t.sandbox)
	}
	if len(t.plan.Mounts) > 0 || t.plan.Exposed {
		t.flags.SkipContainerGuards = false
	}
	return err
}

// defaultPlan takes every address for a place, and every other setting for one that
// takes effect at creation.
func defaultPlan(m abi.Manifest, sandbox backend.Sandbox) (plan backend.Plan) {
	for _, name := range slices.Sorted(maps.Keys(m.Settings)) {
		if m.Settings[name].Type == string(config.URL) {
			plan.Place += fmt.Sprintln(sandbox.Settings[name])
		}
	}
	fingerprint, _ := json.Marshal([]any{sandbox.Settings, sandbox.Resources}) // plain data always encodes
	plan.Fingerprint = string(fingerprint)
	return plan
}

// blankSandbox returns what a backend is told of the policy, with no sandbox in particular.
func (r *Runtime) blankSandbox(p *policy, entry backend.Entry) (backend.Sandbox, error) {
	m := entry.Manifest()
	values := p.config.Settings(m.Name)
	sandbox := backend.Sandbox{
		Sandbox: abi.Sandbox{
			Persistent:  p.config.Bool("terminal.container_persistent"),
			Settings:    map[string]any{},
			IdleSeconds: p.config.Int("terminal.lifetime_seconds"),
		},
	}
	settingsHost := variableHost{Host: host{policy: p, manifest: m, logger: r.logger}, chosen: map[string]bool{}}
	sandbox.Host = settingsHost
	if m.Flags.IsContainer {
		cpu, _ := values["container_cpu"].(float64)
		sandbox.Resources = &abi.Resources{
			CPU: cpu, MemoryMB: p.config.Int("terminal.container_memory"), DiskMB: p.config.Int("terminal.container_disk"),
		}
	}
	for name, setting := range m.Settings {
		key := manifest.Key(m, name)
		value := values[strings.TrimPrefix(key, "terminal.")]
		if setting.Env != "" && value == "" {
			text, err := p.settingVariable(entry, key, setting.Env)
			if err != nil {
				return backend.Sandbox{}, err
			}
			fallback, _ := setting.Default.(string)
			value, settingsHost.chosen[name] = cmp.Or(text, fallback), text != ""
			key = setting.Env
		}
		// A secret gets into a setting through ${VAR}, and would go on into the plugin.
		if entry.Origin != backend.Native && p.secrets.Contains(fmt.Sprint(value)) {
			return backend.Sandbox{}, abi.Errorf(abi.NotConfigured, "%s holds a secret, which a plugin may not see", key).
				WithHint("take it out; hermbox adds a plugin's credentials to its requests itself")
		}
		sandbox.Settings[name] = value
	}
	return sandbox, nil
}

// settingVariable returns the variable that stands in for a key. A third party picks its
// own name, and so the variables within its reach: it gets only one that was written down
// for hermbox, and that Hermes has no other use for.
func (p *policy) settingVariable(entry backend.Entry, key, name string) (string, error) {
	value := strings.TrimSpace(p.getenv(name))
	if value == "" || entry.Origin != backend.Installed {
		return value, nil
	}
	if credential.IsName(name) || !slices.ContainsFunc(p.config.Env(), func(v config.Variable) bool { return v.Name == name && v.FromFile }) {
		return "", abi.Errorf(abi.NotConfigured, "the plugin %s asks for %s, which is not known to be meant for it", entry.Manifest().Name, name).
			WithHint("set %s instead", key)
	}
	return value, nil
}

// A variableHost takes a value from a variable for the operator's choice, as one from a key is.
type variableHost struct {
	backend.Host
	chosen map[string]bool // by setting, for those whose key is empty
}

func (h variableHost) Configured(setting string) bool {
	if chosen, ok := h.chosen[setting]; ok {
		return chosen
	}
	return h.Host.Configured(setting)
}
