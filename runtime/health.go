package runtime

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
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Health says whether a backend could work, without creating a sandbox. A backend that
// the administrator's pin excludes is not asked.
func (r *Runtime) Health(ctx context.Context, name string) ([]abi.Check, error) {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	entry, err := p.backends.Lookup(name)
	if err != nil {
		return nil, p.report(err)
	}
	checks, err := r.diagnose(ctx, p, entry)
	if err != nil {
		checks = append(checks, abi.Check{Label: "health", Detail: withHint(abi.AsError(err))})
	}
	if len(checks) == 0 {
		checks = []abi.Check{{OK: true, Label: "health", Detail: "needs no set-up"}}
	}
	for i, check := range checks {
		checks[i].Label, checks[i].Detail = p.printable(check.Label), p.printable(check.Detail)
	}
	return checks, nil
}

func (r *Runtime) diagnose(ctx context.Context, p *policy, entry backend.Entry) ([]abi.Check, error) {
	if err := p.checkAskable(entry); err != nil {
		return nil, err
	}
	sandbox, err := r.blankSandbox(p, entry)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a first compilation counts too
	defer cancel()
	return entry.Doctor(ctx, sandbox)
}

// checkAskable says why a backend must not be run, or could only report what the host knows.
func (p *policy) checkAskable(entry backend.Entry) error {
	name := entry.Manifest().Name
	if _, err := p.config.With(config.Call{Backend: name}); err != nil {
		return fmt.Errorf("not examined, since your administrator pins terminal.backend to %s", p.config.String("terminal.backend"))
	}
	if err := p.config.Usable(name); err != nil || entry.Origin != backend.Bundled {
		return err
	}
	if err := p.pins().CheckCapabilities(entry.Manifest()); err != nil {
		return err
	}
	if names := credentialsOf(entry); len(names) > 0 && !slices.ContainsFunc(names, p.isSet) {
		return abi.Errorf(abi.NotConfigured, "%s is not set", names[0]).WithHint("put %s=... in the profile's .env, or export it", names[0])
	}
	return nil
}

func (p *policy) isSet(variable string) bool { return strings.TrimSpace(p.getenv(variable)) != "" }

// quickHealth is [Runtime.Health], except that it spares the seconds that it takes to compile
// a bundled plugin which nobody has set up.
func (r *Runtime) quickHealth(ctx context.Context, p *policy, entry backend.Entry) ([]abi.Check, error) {
	m := entry.Manifest()
	switch {
	case entry.Origin != backend.Bundled || p.checkAskable(entry) != nil || r.isSetUp(p, entry):
		return r.Health(ctx, m.Name)
	case m.Capabilities.Confined != nil:
		return confine.Diagnose(), nil // all that it needs is the host's
	}
	return []abi.Check{{Label: "health", Detail: fmt.Sprintf("not set up; `hermbox setup --backend %s` tries it", m.Name)}}, nil
}

func (r *Runtime) isSetUp(p *policy, entry backend.Entry) bool {
	m := entry.Manifest()
	for _, chosen := range append(p.config.Strings("mcp.backends"), p.config.String("terminal.backend")) {
		if strings.EqualFold(chosen, m.Name) {
			return true
		}
	}
	for setting := range m.Settings {
		if p.configured(m.Key(setting)) {
			return true
		}
	}
	sandboxes, _ := r.store.Sandboxes() // listing them names the fault
	used := slices.ContainsFunc(sandboxes, func(s store.Sandbox) bool { return s.Backend == m.Name })
	return used || slices.ContainsFunc(credentialsOf(entry), p.isSet)
}
