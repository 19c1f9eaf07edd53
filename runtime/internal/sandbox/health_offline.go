package sandbox

import (
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// OfflineHealth is [policy.Policy.Health], which for a jail also depends on this machine.
func OfflineHealth(p *policy.Policy, entry backend.Entry) policy.Health {
	health := p.Health(entry.Manifest().Name)
	if health.Problem != nil {
		return health
	}
	if _, err := ConfinementOf(entry); err != nil {
		return p.NotReady(err)
	}
	return health
}
