package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/notice"
)

// A Choice is the backend for one call, and the policy with that call's own choices applied.
type Choice struct {
	Policy  *Policy
	Name    string
	Backend backend.Entry
}

// Choose picks a call's backend. It looks at no file but the configuration. Even with an error,
// the choice has a policy to report it under, and the name that was asked for.
func (p *Policy) Choose(call config.Call, notices *notice.List) (Choice, error) {
	chosen, err := p.Config.With(call)
	if err != nil {
		notices.Add(p.Config.Notices()...)
		return Choice{Policy: p, Name: call.Backend}, configError(err)
	}
	notices.Add(chosen.Notices()...)
	for _, warning := range chosen.Warnings() {
		if !slices.Contains(p.Config.Warnings(), warning) {
			notices.Add(warning)
		}
	}
	if chosen == p.Config {
		return p.ChooseNamed(p.Settings.Backend)
	}
	withCall := *p
	withCall.Config, withCall.Settings = chosen, readSettings(chosen)
	withCall.Settings.SessionBackend, withCall.Settings.SessionCwd = p.Settings.Backend, p.Settings.Cwd
	choice, err := withCall.ChooseNamed(withCall.Settings.Backend)
	if err != nil || call.Agent == "" {
		return choice, err
	}
	return choice.forAgent(call.Agent, notices)
}

// ChooseNamed is [Policy.Choose] for a sandbox that exists, whose backend is not a call's to pick.
func (p *Policy) ChooseNamed(name string) (Choice, error) {
	choice := Choice{Policy: p, Name: name}
	if err := p.Config.Usable(name); err != nil {
		return choice, configError(err)
	}
	var err error
	choice.Backend, err = p.Lookup(name)
	return choice, err
}

// ChooseDespiteMistakes is [Policy.ChooseNamed], except that wrong settings do not stop it.
// An administrator's pin still does.
func (p *Policy) ChooseDespiteMistakes(name string) (Choice, error) {
	if err := p.Config.Usable(name); errors.Is(err, config.ErrPinned) {
		return Choice{}, configError(err)
	}
	entry, err := p.Lookup(name)
	return Choice{Policy: p, Name: name, Backend: entry}, err
}

// Lookup finds a backend that commands may run on.
func (p *Policy) Lookup(name string) (backend.Entry, error) {
	entry, err := p.Backends.Lookup(name)
	plugin := p.installed[strings.ToLower(name)]
	switch {
	case plugin != nil && (err != nil || entry.Origin == backend.Installed):
		if err = plugin.admit(); err == nil {
			err = plugin.record.CheckAddress(p.Config)
		}
	case err != nil:
		err = p.explainMissing(name, err)
	case entry.Origin == backend.Bundled:
		err = p.pins().CheckCapabilities(entry.Manifest())
	}
	if err == nil {
		return entry, nil
	}
	if abi.AsError(err).Kind == abi.Denied {
		err = Refuse(err)
	}
	return backend.Entry{}, err
}

// IsEnabled is false for a plugin that has no grant, or that a pin refuses.
func (p *Policy) IsEnabled(entry backend.Entry) bool {
	switch entry.Origin {
	case backend.Installed:
		return p.installed[entry.Manifest().Name].record.Check(p.pins()) == nil
	case backend.Bundled:
		return p.pins().CheckCapabilities(entry.Manifest()) == nil
	}
	return true
}

// Flags returns those of a backend's flags that are in effect with a plan. A manifest's request
// that would weaken a check is turned down unless it was granted.
func (p *Policy) Flags(entry backend.Entry, plan backend.Plan) abi.Flags {
	m := entry.Manifest()
	flags := m.Flags
	flags.SkipContainerGuards = p.SkipsApproval(entry, plan)
	flags.StripEnvKeys = append([]string{}, flags.StripEnvKeys...)
	if entry.Origin == backend.Installed {
		granted, _ := p.installed[m.Name].withholds()
		flags.StripEnvKeys = slices.DeleteFunc(flags.StripEnvKeys, func(name string) bool {
			return !slices.Contains(granted, name)
		})
	}
	return flags
}
