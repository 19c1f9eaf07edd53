package runtime

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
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

func (t *target) checkOverrides() error {
	for _, key := range slices.Sorted(maps.Keys(t.plan.Overrides)) {
		if t.config.Pinned(key) {
			return abi.Errorf(abi.Denied, "%s would override %s, which your administrator has set", t.plan.Overrides[key], key).
				WithHint("take it out")
		}
	}
	return nil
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
	sandbox.Host = fallbackHost{host{policy: p, manifest: m, logger: r.logger, workspace: r.Workspace}}
	sandbox.Profile = profileHistory{r}
	if m.Flags.IsContainer {
		cpu, _ := values["container_cpu"].(float64)
		sandbox.Resources = &abi.Resources{
			CPU: cpu, MemoryMB: p.config.Int("terminal.container_memory"), DiskMB: p.config.Int("terminal.container_disk"),
		}
	}
	for name, setting := range m.Settings {
		key := manifest.Key(m, name)
		value := values[strings.TrimPrefix(key, "terminal.")]
		// A secret gets into a setting through ${VAR}, and would go on into the plugin.
		if entry.Origin != backend.Native && p.secrets.Contains(fmt.Sprint(value)) {
			if setting.Env != "" && value == strings.TrimSpace(p.getenv(setting.Env)) {
				key = setting.Env
			}
			return backend.Sandbox{}, abi.Errorf(abi.NotConfigured, "%s holds a secret, which a plugin may not see", key).
				WithHint("take it out; hermbox adds a plugin's credentials to its requests itself")
		}
		sandbox.Settings[name] = value
	}
	return sandbox, nil
}

// A fallbackHost knows that a setting with a fallback variable can be pinned to its default,
// which is still the plugin's choice and not the operator's.
type fallbackHost struct{ host }

func (h fallbackHost) Configured(setting string) bool {
	if h.manifest.Settings[setting].Env != "" {
		return h.policy.config.Chosen(manifest.Key(h.manifest, setting))
	}
	return h.host.Configured(setting)
}
