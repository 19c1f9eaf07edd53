// Package overview puts together what status, doctor and held show of a profile.
package overview

import (
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// A Summary says where the next command would run, and under what policy.
type Summary struct {
	Backend       string `json:"backend"`
	BackendOrigin string `json:"backend_origin"`
	Pinned        bool   `json:"pinned"`
	// Problem is why no command could run, as far as that shows without trying one.
	Problem *abi.Error `json:"problem"`
	// Warnings are about the configuration, such as a managed file that cannot be read.
	Warnings []string `json:"warnings"`
	// Workspace is the project that hermbox was launched in.
	Workspace string `json:"workspace"`
	// Confinement is "full" or "landlock-only" for a jail, and otherwise "unconfined" or "remote".
	// ConfinementText says it in words, and Lacks names what a full jail on a current kernel does better.
	Confinement     string   `json:"confinement"`
	ConfinementText string   `json:"confinement_text"`
	Lacks           []string `json:"lacks"`
	// Limits says in words how much memory and how many processes a jail may have.
	Limits string `json:"limits,omitempty"`
	// Network says in words what commands may reach, where hermbox decides that.
	Network string `json:"network,omitempty"`
	// Checkpoints says in words which changes can be undone.
	Checkpoints string `json:"checkpoints,omitempty"`
	// Approval says in words when a command asks or is refused.
	Approval string `json:"approval"`

	Profile  string         `json:"profile"`
	Managed  config.Managed `json:"managed"`
	Backends []string       `json:"backends"`
	// Plugins are the installed ones.
	Plugins []policy.PluginHealth `json:"plugins"`
	// Sandboxes counts those that are running.
	Sandboxes int `json:"sandboxes"`
	Sessions  int `json:"sessions"`
	// Held counts the changes that jails have taken back, and that wait for the user.
	Held int `json:"held"`
}

// Summarize takes where the next command would run, or the problem that was met in finding that.
func Summarize(
	sandboxes *sandbox.Manager, p *policy.Policy, choice policy.Choice, t sandbox.Target, problem error,
) (Summary, error) {
	if problem == nil {
		problem = choice.CheckNetwork(nil)
	}
	flags, confinement, limits := t.Flags, sandbox.Confinement{}, ""
	if problem == nil && t.Location == sandbox.Jail {
		limits = t.DescribeLimits()
	}
	if choice.Backend.Backend != nil {
		var err error
		if confinement, err = sandbox.ConfinementOf(choice.Backend); problem == nil {
			problem = sandbox.ExplainNoJail(choice, err)
		} else {
			flags = sandboxes.Flags(p, choice.Backend)
		}
	}
	if problem == nil {
		problem = p.CheckReady(choice.Name)
	}
	setting, _ := p.Config.Get(config.KeyBackend)
	summary := Summary{
		Backend: choice.Name, BackendOrigin: setting.Origin, Pinned: setting.Pinned,
		Problem:     abi.AsError(p.Report(problem)),
		Confinement: confinement.Kind, ConfinementText: confinement.Text,
		Network:     t.DescribeNetwork(),
		Limits:      limits,
		Lacks:       append([]string{}, confinement.Lacks...),
		Approval:    consent.Describe(p, flags, t),
		Profile:     p.Dirs.Profile,
		Held:        HeldStore(p).Count(),
		Managed:     p.Config.Managed(),
		Plugins:     p.PluginsHealth(),
		Checkpoints: changes.Describe(t),
		Warnings:    []string{},
		Workspace:   p.Secrets.Mask(p.Dirs.Workspace()),
	}
	for _, warning := range p.Warnings() {
		summary.Warnings = append(summary.Warnings, p.Printable(warning))
	}
	for _, entry := range p.Backends.All() {
		summary.Backends = append(summary.Backends, entry.Manifest().Name)
	}

	records, err := sandboxes.Store.Sandboxes()
	for _, record := range records {
		sessions, _ := sandboxes.Store.Sessions(record.ID) // listing them names the fault
		summary.Sessions += len(sessions)
		if record.Ready {
			summary.Sandboxes++
		}
	}
	return summary, err
}
