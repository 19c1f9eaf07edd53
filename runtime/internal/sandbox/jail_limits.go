package sandbox

import (
	"github.com/hermbox/hermbox/internal/limits"
	"github.com/hermbox/hermbox/internal/manifest"
)

// jailLimits returns the operator's limits, with zero for each that is left to the machine.
func (t Target) jailLimits() limits.Limits {
	m, c := t.Backend.Manifest(), t.Policy.Config
	return limits.Limits{
		MemoryMB:  c.Int(m.Key(manifest.ConfinedMemory)),
		Processes: c.Int(m.Key(manifest.ConfinedProcesses)),
	}
}
