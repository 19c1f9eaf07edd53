package sandbox

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

const (
	// stopTimeout bounds the stopping that [Manager.Close] waits for.
	stopTimeout = 30 * time.Second
	// jailIdleLimit is the default for a jail. Stopping one after minutes would save nothing, and would
	// cost its background processes and its /tmp whenever a person pauses.
	jailIdleLimit = 7 * 24 * time.Hour
	// recordLifetime is how long sessions outlast a sandbox that was not persistent.
	recordLifetime = 7 * 24 * time.Hour
)

// sweepUntilClosed stops idle sandboxes: now, which is all that a short-lived process can do,
// and at intervals from then on.
func (m *Manager) sweepUntilClosed() {
	for {
		interval := time.Minute
		if p, err := m.policies.Current(); err == nil && p.Settings.IdleLimit > 0 {
			interval = min(interval, p.Settings.IdleLimit/2)
			if m.Store.ClaimSweep(interval) {
				m.sweep(p)
			}
		}
		select {
		case <-m.closed.Done():
			return
		case <-time.After(interval):
		}
	}
}

func (m *Manager) idleTime(id string) time.Duration { return time.Since(m.Store.LastUsed(id)) }

// isPastIdleLimit reports whether a sandbox is due to be stopped. A shorter limit that was given
// to this process alone holds only for the sandboxes that it has used.
func (m *Manager) isPastIdleLimit(p *policy.Policy, record store.Sandbox, idle time.Duration) bool {
	entry, err := p.Backends.Lookup(record.Backend)
	isJail := err == nil && locationOf(entry) == Jail
	isPast := func(c *config.Config) bool {
		limit := c.Duration(config.KeyIdleLimit)
		if isJail && !c.Chosen(config.KeyIdleLimit) {
			limit = jailIdleLimit
		}
		return limit > 0 && idle > limit
	}
	if !isPast(p.Config) {
		return false
	}
	_, used := m.used.Load(record.ID)
	return used || isPast(p.Config.Standing(config.KeyIdleLimit))
}

func (m *Manager) sweep(p *policy.Policy) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	records, err := m.Store.Sandboxes()
	for _, record := range records {
		idle := m.idleTime(record.ID)
		expired := !record.Persistent && idle > recordLifetime
		if (!record.Stopped || expired) && m.isPastIdleLimit(p, record, idle) && !m.Store.Locked(record.ID) {
			err = errors.Join(err, m.withRecord(ctx, record.ID, func(record store.Sandbox) error {
				return m.stopIfIdle(ctx, p, record)
			}))
		}
	}
	if err != nil {
		// The sandbox stays listed, and the next sweep tries again.
		p.Debug("stopping idle sandboxes: " + err.Error())
	}
}

func (m *Manager) stopIfIdle(ctx context.Context, p *policy.Policy, record store.Sandbox) error {
	release, free := m.lockIfNothingRuns(ctx, p, record)
	if !free {
		return nil
	}
	defer release()
	switch {
	case !m.isPastIdleLimit(p, record, m.idleTime(record.ID)):
		return nil
	case record.Stopped:
		return m.Store.RemoveSandbox(record.ID)
	}
	_, temp := jailDirs(m.Store.Dir(record.ID))
	files, _ := os.ReadDir(temp) // only a jail has one
	record.TempCleared = len(files) > 0
	return m.stopOrDestroy(ctx, p, record)
}
