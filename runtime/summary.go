package runtime

import (
	"fmt"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
)

// A Summary says where the next command would run, and under what policy.
type Summary struct {
	Backend       string `json:"backend"`
	BackendOrigin string `json:"backend_origin"`
	Pinned        bool   `json:"pinned"`
	// Problem is why no command could run, as far as that shows without trying one.
	Problem *abi.Error `json:"problem"`
	// Approval says in words when a command asks or is refused.
	Approval string `json:"approval"`

	Profile  string         `json:"profile"`
	Managed  config.Managed `json:"managed"`
	Backends []string       `json:"backends"`
	// Sandboxes counts those that are running.
	Sandboxes int `json:"sandboxes"`
	Sessions  int `json:"sessions"`
}

// Summary takes the steps that lead up to a command, and reports where they lead.
func (r *Runtime) Summary() (Summary, error) {
	p, err := r.current()
	if err != nil {
		return Summary{}, err
	}
	t, err := p.choose(config.Call{})
	if err == nil {
		err = r.locate(t, DefaultSession)
	}
	setting, _ := p.config.Get("terminal.backend")
	summary := Summary{
		Backend: t.name, BackendOrigin: setting.Origin, Pinned: setting.Pinned,
		Approval: t.approvalInWords(), Profile: r.profile, Managed: p.config.Managed(),
	}
	if err != nil {
		summary.Problem = p.report(err)
	}
	for _, entry := range p.backends.All() {
		summary.Backends = append(summary.Backends, entry.Manifest().Name)
	}

	sandboxes, err := r.store.Sandboxes()
	for _, sandbox := range sandboxes {
		sessions, _ := r.store.Sessions(sandbox.ID) // listing them names the fault
		summary.Sessions += len(sessions)
		if sandbox.Ready {
			summary.Sandboxes++
		}
	}
	return summary, err
}

func (t *target) approvalInWords() string {
	words := "dangerous commands ask"
	if t.flags.SkipContainerGuards {
		words = "nothing asks, because the sandbox is isolated"
	} else if t.config.String("approvals.mode") == "off" {
		words = "off, though hardline commands are blocked"
	}
	return fmt.Sprintf("%s; %d deny rules", words, len(t.config.Strings("approvals.deny")))
}
