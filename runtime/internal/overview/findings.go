package overview

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// Unused is the status of a backend that is not ready, and is not the selected one.
const Unused config.Status = "unused"

// BackendFindings examines every backend at once. Only the selected one's faults count as failures.
func BackendFindings(ctx context.Context, sandboxes *sandbox.Manager, p *policy.Policy) []config.Finding {
	backends := p.Backends.All()
	rows := make([][]config.Finding, len(backends))
	var examined sync.WaitGroup
	for i, entry := range backends {
		examined.Go(func() { rows[i] = findingsOf(p, entry.Manifest().Name, sandboxes.QuickHealth(ctx, p, entry)) })
	}
	examined.Wait()
	return slices.Concat(rows...)
}

func findingsOf(p *policy.Policy, name string, checks []abi.Check) (all []config.Finding) {
	for _, check := range checks {
		finding := config.Finding{Status: Unused, Label: name + ": " + check.Label, Detail: check.Detail}
		switch {
		case check.OK:
			finding.Status = config.OK
		case name == p.Settings.Backend:
			finding.Status = config.Fail
		}
		all = append(all, finding)
	}
	return all
}

// HeldFindings warns of changes that wait for the user.
func HeldFindings(p *policy.Policy) []config.Finding {
	held := HeldStore(p).Count()
	if held == 0 {
		return nil
	}
	detail := fmt.Sprintf("%d changes to protected files were taken back; `hermbox held` lists them", held)
	return []config.Finding{{Status: config.Warn, Label: "held changes", Detail: detail}}
}
