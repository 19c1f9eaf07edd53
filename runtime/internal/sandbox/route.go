package sandbox

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A job must stay within reach whatever becomes of the configuration. So its record keeps the
// settings and variables that led to its sandbox. They serve only to ask after the job and
// to end it, never to run a user's command or to create a sandbox.

// Route returns what leads to the target's sandbox, without any secret.
func (t Target) Route(salt string) *store.Route {
	route := &store.Route{
		Settings: map[string]json.RawMessage{}, Variables: map[string]string{}, Place: digest(t.Plan.Place),
	}
	for name, value := range t.Spec.Settings {
		text, isText := value.(string)
		if !isScalar(value) || isText && t.Policy.HoldsSecret(name, text) {
			continue
		}
		route.Settings[name], _ = json.Marshal(value) // plain data always encodes
		if t.Spec.Host.Configured(name) {
			route.Configured = append(route.Configured, name)
		}
	}

	if planner, ok := t.Backend.Backend.(backend.Planner); ok {
		sandbox := t.Spec
		sandbox.Host = watchedHost{sandbox.Host, route.Variables}
		_, _ = planner.Plan(sandbox) // only to see which variables it reads
	}
	for name, value := range route.Variables {
		if value != "" && (credential.IsSecretName(name) || t.Policy.HoldsSecret(name, value)) {
			delete(route.Variables, name)
			route.Credentials = append(route.Credentials, name)
		}
	}
	capabilities := t.Backend.Manifest().Capabilities
	for _, origin := range slices.Concat(capabilities.HTTP, capabilities.WebSocket) {
		if origin.Credential != nil {
			route.Credentials = append(route.Credentials, origin.Credential.Env)
		}
	}
	route.CredentialsDigest = digestOfVariables(t.Policy, salt, route.Credentials)
	return route
}

func isScalar(value any) bool {
	switch value.(type) {
	case string, bool, int, float64:
		return true
	}
	return false
}

func digestOfVariables(p *policy.Policy, salt string, names []string) string {
	values := []string{salt}
	for _, name := range names {
		values = append(values, p.Getenv(name))
	}
	return digest(values...)
}

// A watchedHost notes the variables that a backend reads.
type watchedHost struct {
	backend.Host
	read map[string]string
}

func (h watchedHost) Getenv(name string) string {
	h.read[name] = h.Host.Getenv(name)
	return h.read[name]
}

// A routedHost answers as the host did when a route was recorded.
type routedHost struct {
	backend.Host
	route *store.Route
}

func (h routedHost) Getenv(name string) string {
	if value, ok := h.route.Variables[name]; ok {
		return value
	}
	return h.Host.Getenv(name)
}

func (h routedHost) Configured(setting string) bool {
	if _, ok := h.route.Settings[setting]; ok {
		return slices.Contains(h.route.Configured, setting)
	}
	return h.Host.Configured(setting)
}

// Routes returns the ways to a job's sandbox, in the order in which to try them: the one that the
// job was started by, which may be nil, and today's, which may have a newer key.
func (m *Manager) Routes(p *policy.Policy, record store.Sandbox, started *store.Route, salt string) ([]Target, error) {
	var found []Target
	// A credential is sent to an address only if the two were configured together.
	if started != nil && digestOfVariables(p, salt, started.Credentials) == started.CredentialsDigest {
		if t, err := m.follow(p, record, started); err == nil {
			found = append(found, t)
		}
	}
	today, err := m.follow(p, record, &store.Route{Place: record.Place})
	if err == nil && (len(found) == 0 || !sameRoute(found[0], today)) {
		found = append(found, today)
	}
	if len(found) == 0 {
		return nil, err
	}
	return found, nil
}

func sameRoute(a, b Target) bool {
	x, y := a.Route(""), b.Route("")
	return maps.Equal(x.Variables, y.Variables) && maps.EqualFunc(x.Settings, y.Settings, slices.Equal)
}

// follow returns the target at the end of a route. What the route lacks is as configured
// today, and a setting that is wrong today has its default.
func (m *Manager) follow(p *policy.Policy, record store.Sandbox, route *store.Route) (Target, error) {
	if err := m.checkOurs(record); err != nil {
		return Target{}, err
	}
	choice, err := p.ChooseDespiteMistakes(record.Backend)
	if err != nil {
		return Target{}, err
	}
	t, err := m.unplanned(choice, record.Workspace)
	if err != nil {
		return Target{}, err
	}
	t.Spec = routedSpec(t.Backend, t.Spec, route)
	plan, err := planOf(t.Backend, t.Spec)
	if err != nil && plan.Place == "" {
		return Target{}, err
	}
	if place := digest(plan.Place); place != route.Place && !record.IsAt(place) {
		return Target{}, abi.Errorf(abi.NotConfigured, "the job was started at another address than %s now has",
			t.Name).
			WithHint("configure that address again, with the credentials for it")
	}
	return m.forRecord(t.withPlan(plan), record).withAccessForJobs()
}

// routedSpec returns spec with a route's settings and variables in place of today's.
func routedSpec(entry backend.Entry, spec backend.Sandbox, route *store.Route) backend.Sandbox {
	spec.Host, spec.Settings = routedHost{spec.Host, route}, maps.Clone(spec.Settings)
	for name, setting := range entry.Manifest().Settings {
		if stored, ok := route.Settings[name]; ok {
			spec.Settings[name] = decodeSetting(setting.Type, stored)
		} else if spec.Settings[name] == nil {
			spec.Settings[name] = setting.Default
		}
	}
	if _, ok := entry.Backend.(backend.Planner); ok {
		// Limits, mounts and the like have no part in finding a sandbox, and may be wrong.
		spec.Resources = nil
		maps.DeleteFunc(spec.Settings, func(_ string, value any) bool { return !isScalar(value) })
	}
	return spec
}

func decodeSetting(kind string, stored json.RawMessage) (value any) {
	_ = json.Unmarshal(stored, &value) // the record has been decoded once already
	if number, ok := value.(float64); ok && kind == string(config.Int) {
		return int(number)
	}
	return value
}

// TargetForRestart returns the target that starts a stopped sandbox again, provided that a command
// would start it just as it was.
func (m *Manager) TargetForRestart(p *policy.Policy, record store.Sandbox, notices *notice.List) (Target, bool) {
	if _, err := p.Choose(config.Call{Backend: record.Backend}, nil); err != nil {
		return Target{}, false
	}
	t, err := m.targetForRecord(p, record)
	if err != nil || digest(t.Plan.Fingerprint) != record.Fingerprint {
		return Target{}, false
	}
	if err := t.checkPlan(); err != nil {
		return Target{}, false
	}
	t, err = t.withRecordedAccess(notices)
	return t, err == nil
}
