package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Health says whether a backend could work, without creating a sandbox. A backend that
// the administrator's pin excludes is not asked.
func (m *Manager) Health(ctx context.Context, p *policy.Policy, entry backend.Entry) []abi.Check {
	checks, err := m.diagnose(ctx, p, entry)
	if err != nil {
		checks = append(checks, abi.Check{Label: "health", Detail: policy.WithHint(err)})
	}
	if locationOf(entry) == Unconfined && err == nil {
		confinement, _ := ConfinementOf(entry) // only a jail's can fail
		checks = append(checks, abi.Check{OK: true, Label: "confinement", Detail: confinement.Text})
	}
	if len(checks) == 0 {
		checks = []abi.Check{{OK: true, Label: "health", Detail: "needs no set-up"}}
	}
	for i, check := range checks {
		checks[i].Label, checks[i].Detail = p.Printable(check.Label), p.Printable(check.Detail)
	}
	return checks
}

// QuickHealth is [Manager.Health], except that it spares the seconds that it takes to compile
// a bundled plugin which nobody has set up.
func (m *Manager) QuickHealth(ctx context.Context, p *policy.Policy, entry backend.Entry) []abi.Check {
	switch {
	case entry.Origin != backend.Bundled || checkMayAsk(p, entry) != nil || m.isSetUp(p, entry):
		return m.Health(ctx, p, entry)
	case locationOf(entry) == Jail:
		return confine.Diagnose() // all that it needs is the host's
	}
	detail := fmt.Sprintf("not set up; `hermbox setup --backend %s` tries it", entry.Manifest().Name)
	return []abi.Check{{Label: "health", Detail: detail}}
}

func (m *Manager) diagnose(ctx context.Context, p *policy.Policy, entry backend.Entry) ([]abi.Check, error) {
	if err := checkMayAsk(p, entry); err != nil {
		return nil, err
	}
	t, err := m.unplanned(policy.Choice{Policy: p, Backend: entry}, "")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a first compilation counts too
	defer cancel()
	return entry.Doctor(ctx, t.Spec)
}

// checkMayAsk says why a backend must not be run, or could only report what the host knows.
func checkMayAsk(p *policy.Policy, entry backend.Entry) error {
	name := entry.Manifest().Name
	if _, err := p.Config.With(config.Call{Backend: name}); err != nil {
		return fmt.Errorf("not examined, since your administrator pins terminal.backend to %s", p.Settings.Backend)
	}
	if entry.Origin == backend.Installed {
		return p.CheckReady(name)
	}
	if err := p.Config.Usable(name); err != nil || entry.Origin != backend.Bundled {
		return err
	}
	if _, err := p.Lookup(name); err != nil {
		return err
	}
	if names := policy.CredentialsOf(entry); len(names) > 0 && !anySet(p, names) {
		return abi.Errorf(abi.NotConfigured, "%s is not set", names[0]).
			WithHint("put %s=... in the profile's .env, or export it", names[0])
	}
	return nil
}

func anySet(p *policy.Policy, variables []string) bool {
	return slices.ContainsFunc(variables, func(name string) bool { return strings.TrimSpace(p.Getenv(name)) != "" })
}

func (m *Manager) isSetUp(p *policy.Policy, entry backend.Entry) bool {
	manifest := entry.Manifest()
	for _, chosen := range append(p.Config.Strings(config.KeyMCPBackends), p.Settings.Backend) {
		if strings.EqualFold(chosen, manifest.Name) {
			return true
		}
	}
	for setting := range manifest.Settings {
		if p.IsConfigured(manifest.Key(setting)) {
			return true
		}
	}
	records, _ := m.Store.Sandboxes() // listing them names the fault
	used := slices.ContainsFunc(records, func(record store.Sandbox) bool { return record.Backend == manifest.Name })
	return used || anySet(p, policy.CredentialsOf(entry))
}
