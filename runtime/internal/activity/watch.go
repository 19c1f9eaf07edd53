package activity

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/jobs"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// lookEvery is the pause between two looks. The kernel could tell of changed files, but not of a lock that
// a killed process has dropped, nor on every file system.
const lookEvery = 250 * time.Millisecond

// Versions are opaque texts, each of which changes when a part of the profile does.
type Versions struct {
	// Cursor stands for all of the others.
	Cursor string `json:"cursor"`
	// Activity is the log, and the commands that are running.
	Activity string `json:"activity"`
	// Records are sandboxes with their access, jobs, and the closing of sessions.
	Records string `json:"records"`
	// Config is the configuration, the managed files and the plugins.
	Config string `json:"config"`
}

// Wait returns the versions once their cursor is not since, or ctx is done. The cost of a look does not
// grow with the log or with the number of sessions.
func (m *Monitor) Wait(ctx context.Context, since string) Versions {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		now := m.versions()
		if now.Cursor != since {
			return now
		}
		select {
		case <-ctx.Done():
			return now
		case <-ticker.C:
		}
	}
}

// versions takes a fault for a change, so that the caller meets it in reading that part.
func (m *Monitor) versions() Versions {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, configErr := m.policies.Current()
	if p := m.policies.Last(); p != m.policy {
		m.policy = p
		m.reloads++
	}
	changed, recordsErr := m.sandboxes.Store.LastChange()
	v := Versions{
		Activity: digest(m.log.Version(), m.running.calls()),
		Records:  digest(changed.UnixNano(), m.jobsEndedUnseen(changed), recordsErr != nil),
		Config:   digest(m.reloads, configErr),
	}
	v.Cursor = digest(v.Activity, v.Records, v.Config)
	return v
}

// jobsEndedUnseen reads the jobs' records only if some record has changed. It needs m.mu.
func (m *Monitor) jobsEndedUnseen(changed time.Time) (ended int) {
	if !changed.Equal(m.listed) {
		all, _ := m.jobs.List(m.policy) // listing them names the fault
		m.activeJobs = slices.DeleteFunc(all, func(w *jobs.Watch) bool { return w.Job().State != shell.JobRunning })
		m.listed = changed
	}
	for _, w := range m.activeJobs {
		if w.HasEndedUnseen() {
			ended++
		}
	}
	return ended
}

func digest(parts ...any) string {
	hash := fnv.New64a()
	fmt.Fprintln(hash, parts...)
	return fmt.Sprintf("%x", hash.Sum64())
}
