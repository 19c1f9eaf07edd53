package policy

import (
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/approval"
)

// SkipsApproval reports whether dangerous commands run unasked, because they cannot reach
// anything of the user's. Nothing else decides that.
func (p *Policy) SkipsApproval(entry backend.Entry, plan backend.Plan) bool {
	m := entry.Manifest()
	// A workspace on this machine is the user's real one, confined or not.
	reachesThisMachine := !m.Flags.IsRemote || len(plan.Mounts) > 0 || plan.Exposed
	if !m.Flags.SkipContainerGuards || reachesThisMachine || p.Settings.Approval.AskEverywhere {
		return false
	}
	switch entry.Origin {
	case backend.Installed:
		return p.installed[m.Name].record.SkipsGuards(p.pins())
	case backend.Bundled:
		return !p.pins().KeepGuards()
	}
	return true
}

// Approval returns the rules for commands under flags from [Policy.Flags]. approved has the commands
// that a person has allowed for the session.
func (p *Policy) Approval(flags abi.Flags, approved []string) approval.Policy {
	return approval.Policy{
		Deny:          p.Settings.Approval.Deny,
		Allowlist:     slices.Concat(p.Settings.Approval.Allowlist, approved),
		Off:           p.Settings.Approval.Off,
		SkipGuards:    flags.SkipContainerGuards,
		Home:          p.Config.UserHome(),
		Protected:     p.GuardedDirs(),
		AskEverywhere: p.pins().KeepGuards(),
	}
}
