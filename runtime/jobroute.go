package runtime

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// A job must stay within reach whatever becomes of the configuration. So its record keeps the
// settings and variables that led to its sandbox. They serve only to ask after the job and
// to end it, never to run a user's command or to create a sandbox.

// route returns what leads to the target's sandbox, without any secret.
func (t *target) route(salt string) *store.Route {
	route := &store.Route{
		Settings: map[string]json.RawMessage{}, Variables: map[string]string{}, Place: digest(t.plan.Place),
	}
	for name, value := range t.sandbox.Settings {
		text, isText := value.(string)
		if !isScalar(value) || isText && t.holdsSecret(name, text) {
			continue
		}
		route.Settings[name], _ = json.Marshal(value) // plain data always encodes
		if t.sandbox.Host.Configured(name) {
			route.Configured = append(route.Configured, name)
		}
	}

	if planner, ok := t.backend.Backend.(backend.Planner); ok {
		sandbox := t.sandbox
		sandbox.Host = watchedHost{sandbox.Host, route.Variables}
		_, _ = planner.Plan(sandbox) // only to see which variables it reads
	}
	for name, value := range route.Variables {
		if value != "" && (credential.IsSecretName(name) || t.holdsSecret(name, value)) {
			delete(route.Variables, name)
			route.Credentials = append(route.Credentials, name)
		}
	}
	capabilities := t.backend.Manifest().Capabilities
	for _, origin := range slices.Concat(capabilities.HTTP, capabilities.WebSocket) {
		if origin.Credential != nil {
			route.Credentials = append(route.Credentials, origin.Credential.Env)
		}
	}
	route.CredentialsDigest = t.digestOfVariables(salt, route.Credentials)
	return route
}

func isScalar(value any) bool {
	switch value.(type) {
	case string, bool, int, float64:
		return true
	}
	return false
}

func (p *policy) digestOfVariables(salt string, names []string) string {
	values := []string{salt}
	for _, name := range names {
		values = append(values, p.getenv(name))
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

// targets returns the ways to the job's sandbox, in the order in which to try them: the one
// that it was started by, and today's, which may have a newer key.
func (w *jobWatch) targets() (found []*target, err error) {
	if route := w.job.Route; route != nil {
		// A credential is sent to an address only if the two were configured together.
		if w.policy.digestOfVariables(w.job.Process.Tag, route.Credentials) == route.CredentialsDigest {
			if t, err := w.follow(route); err == nil {
				found = append(found, t)
			}
		}
	}
	t, err := w.follow(&store.Route{Place: w.sandbox.Place})
	if err == nil && (len(found) == 0 || !sameRoute(found[0], t)) {
		found = append(found, t)
	}
	if len(found) == 0 {
		return nil, err
	}
	return found, nil
}

func sameRoute(a, b *target) bool {
	x, y := a.route(""), b.route("")
	return maps.Equal(x.Variables, y.Variables) &&
		maps.EqualFunc(x.Settings, y.Settings, slices.Equal)
}

// follow returns the target at the end of a route. What the route lacks is as configured
// today, and a setting that is wrong today has its default.
func (w *jobWatch) follow(route *store.Route) (_ *target, err error) {
	r, record := w.runtime, w.sandbox
	if !r.isOurs(record) {
		return r.reach(w.policy, record) // which refuses it, and says why
	}
	t := &target{policy: w.policy, name: record.Backend}
	if err := t.config.Usable(t.name); errors.Is(err, config.ErrPinned) {
		return nil, notConfigured(err)
	}
	if t.backend, err = t.lookup(t.name); err != nil {
		return nil, err
	}
	m := t.backend.Manifest()
	t.flags, t.confined = t.effectiveFlags(t.backend), m.Capabilities.Confined != nil
	if t.sandbox, err = r.blankSandbox(t.policy, t.backend); err != nil {
		return nil, err
	}
	t.sandbox.Workspace, t.sandbox.Host = record.Workspace, routedHost{t.sandbox.Host, route}
	for name, setting := range m.Settings {
		if stored, ok := route.Settings[name]; ok {
			t.sandbox.Settings[name] = decodeSetting(setting.Type, stored)
		} else if t.sandbox.Settings[name] == nil {
			t.sandbox.Settings[name] = setting.Default
		}
	}

	if planner, ok := t.backend.Backend.(backend.Planner); ok {
		// Limits, mounts and the like have no part in finding a sandbox, and may be wrong.
		t.sandbox.Resources = nil
		maps.DeleteFunc(t.sandbox.Settings, func(_ string, value any) bool { return !isScalar(value) })
		if t.plan, err = planner.Plan(t.sandbox); err != nil && t.plan.Place == "" {
			return nil, err
		}
	} else {
		t.plan = defaultPlan(m, t.sandbox)
	}
	if place := digest(t.plan.Place); place != route.Place && !record.IsAt(place) {
		return nil, abi.Errorf(abi.NotConfigured, "the job was started at another address than %s now has", t.name).
			WithHint("configure that address again, with the credentials for it")
	}
	t.sandbox.ID, t.sandbox.Dir, t.sandbox.Persistent = record.ID, r.store.Dir(record.ID), record.Persistent
	t.adopt(record)
	if t.confined {
		return t, r.confineForJob(t)
	}
	return t, nil
}

func decodeSetting(kind string, stored json.RawMessage) (value any) {
	_ = json.Unmarshal(stored, &value) // the record has been decoded once already
	if number, ok := value.(float64); ok && kind == string(config.Int) {
		return int(number)
	}
	return value
}

// confineForJob uses the jail that commands have, or else one with only the private directories.
func (r *Runtime) confineForJob(t *target) (err error) {
	if r.reconfine(t) == nil {
		return nil
	}
	home, temp := privateDirs(t.sandbox)
	plan := workspace.Plan{Private: []string{home, temp}, Home: t.config.UserHome(), Guarded: r.guardedDirs(t.policy)}
	t.sandbox.Access, _, err = plan.Access()
	return err
}

// jobEnvironment is for the commands that look after a job. It depends on no setting.
func (t *target) jobEnvironment() []string {
	if !t.onThisMachine() {
		return nil
	}
	temp := t.getenv("TMPDIR")
	if t.confined {
		_, temp = privateDirs(t.sandbox)
	}
	return []string{"PATH=" + shell.SystemPath, "HOME=" + t.sandboxHome(), "TMPDIR=" + temp}
}
