package sandbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// unplanned returns a target that has its backend's settings, but no plan and no sandbox.
func (m *Manager) unplanned(choice policy.Choice, workspace string) (Target, error) {
	spec, err := choice.Policy.ForBackend(choice.Backend)
	spec.Workspace, spec.Profile = workspace, profileHistory{m}
	return Target{
		Policy:   choice.Policy,
		Name:     choice.Name,
		Backend:  choice.Backend,
		Location: locationOf(choice.Backend),
		Spec:     spec,
	}, err
}

// plan asks what a backend makes of its settings. After an error, the target has as much of
// a plan as the backend gave.
func (m *Manager) plan(choice policy.Choice, workspace string) (Target, error) {
	t, err := m.unplanned(choice, workspace)
	if err != nil {
		return t.withPlan(backend.Plan{}), err
	}
	plan, err := planOf(t.Backend, t.Spec)
	plan.Connection += t.signIn()
	return t.withPlan(plan), err
}

// signIn changes with the variables that a backend signs in with, so that no connection outlasts them.
func (t Target) signIn() string {
	credentials := digestOfVariables(t.Policy, "", policy.CredentialsOf(t.Backend))
	if process := t.Backend.Manifest().Capabilities.Process; process != nil {
		return credentials + digest(t.Spec.Host.HelperEnv(process.Env...)...)
	}
	return credentials
}

func (t Target) withPlan(plan backend.Plan) Target {
	t.Plan, t.Flags = plan, t.Policy.Flags(t.Backend, plan)
	return t
}

// planOf asks a [backend.Planner]. For any other backend it takes every address for a place, and
// every setting for one that takes effect at creation.
func planOf(entry backend.Entry, spec backend.Sandbox) (plan backend.Plan, _ error) {
	if planner, ok := entry.Backend.(backend.Planner); ok {
		return planner.Plan(spec)
	}
	settings := entry.Manifest().Settings
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if settings[name].Type == string(config.URL) {
			plan.Place += fmt.Sprintln(spec.Settings[name])
		}
	}
	fingerprint, _ := json.Marshal([]any{spec.Settings, spec.Resources}) // plain data always encodes
	plan.Fingerprint = string(fingerprint)
	return withMountedWorkspace(plan, entry.Manifest(), spec.Workspace), nil
}

// Flags returns the flags that a command on a backend would meet.
func (m *Manager) Flags(p *policy.Policy, entry backend.Entry) abi.Flags {
	choice := policy.Choice{Policy: p, Name: entry.Manifest().Name, Backend: entry}
	t, _ := m.plan(choice, m.dirs.Launch) // settings that cannot be planned let no command run
	return t.Flags
}

// planForProject plans for the project that hermbox was launched in, unless terminal.cwd names
// another folder of this machine. A backend that mounts the workspace then mounts that one.
func (m *Manager) planForProject(choice policy.Choice, project string) (Target, error) {
	dir := configuredHostDir(choice)
	if dir == "" {
		return m.plan(choice, project)
	}
	holdsHome := paths.Within(paths.Resolve(choice.Policy.Config.UserHome()), project)
	if project != "" && paths.Within(paths.Resolve(dir), project) && !holdsHome {
		return m.plan(choice, project)
	}
	t, err := m.plan(choice, dir)
	if err == nil && t.Paths().IsMounted(dir) {
		// It is a path in the sandbox, which this machine happens to have too.
		return m.plan(choice, project)
	}
	return t, err
}

// configuredHostDir returns the folder of this machine that terminal.cwd names for a container, if any.
func configuredHostDir(choice policy.Choice) string {
	if locationOf(choice.Backend) == Jail || !choice.Backend.Manifest().Flags.IsContainer {
		return ""
	}
	home := choice.Policy.Config.UserHome()
	dir := filepath.Clean(paths.ExpandHome(choice.Policy.Settings.SessionCwd, home))
	if !filepath.IsAbs(dir) || paths.Within(home, dir) || dir == "/root" {
		return ""
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return ""
	}
	return dir
}

// planRecorded returns a recorded sandbox's target, at the place that today's settings lead to.
func (m *Manager) planRecorded(p *policy.Policy, record store.Sandbox) (Target, error) {
	choice, err := p.ChooseNamed(record.Backend)
	if err != nil {
		return Target{}, err
	}
	t, err := m.plan(choice, record.Workspace)
	// Settings that would make no new sandbox do not matter to one that exists.
	if err != nil && (t.Plan.Place == "" || !record.IsAt(digest(t.Plan.Place))) {
		return Target{}, err
	}
	return m.forRecord(t, record), nil
}

// checkPlan refuses a plan that shows a sandbox what hermbox guards, or that goes round a pin.
func (t Target) checkPlan() error {
	if err := workspace.CheckMounts(t.Plan.Mounts, t.Policy.GuardedDirs()); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(t.Plan.Overrides)) {
		if t.Policy.Config.Pinned(key) {
			return abi.Errorf(abi.Denied, "%s would override %s, which your administrator has set",
				t.Plan.Overrides[key], key).WithHint("take it out")
		}
	}
	return nil
}
