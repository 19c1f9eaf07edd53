// Package activity tells one process what all of a profile's processes are doing, and have done.
//
// It has no channel to them. What has ended is in the log, what is running is in a file that its process
// keeps locked, and the rest is in the sandboxes' records. Nothing here runs a command in a sandbox, and
// nothing holds a command's output.
package activity

import (
	"slices"
	"sync"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/jobs"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// A Monitor looks at one profile. It is safe for concurrent use.
type Monitor struct {
	policies  *policy.Loader
	sandboxes *sandbox.Manager
	jobs      jobs.Manager
	log       *logfile.Follower
	running   runningDir

	mu sync.Mutex
	// policy is the last that was seen, and reloads counts those.
	policy  *policy.Policy
	reloads int
	// activeJobs were running when the records had last changed at listed.
	activeJobs []*jobs.Watch
	listed     time.Time
}

// NewMonitor returns a monitor that has read nothing yet.
func NewMonitor(policies *policy.Loader, jobs jobs.Manager) *Monitor {
	dirs := policies.Last().Dirs
	return &Monitor{
		policies: policies, sandboxes: jobs.Sandboxes, jobs: jobs,
		log: logfile.New(dirs.State("log")).Follow(), running: runningIn(dirs),
	}
}

// Log returns the newest entries of a kind, or of any if that is empty, oldest first.
func (m *Monitor) Log(kind string, limit int) (found []logfile.Entry, _ error) {
	mask := newMasker(m.policies.CurrentOrLast())
	entries, err := m.log.Entries()
	if err != nil {
		return nil, err
	}
	for entry := range entries {
		if len(found) == limit {
			break
		}
		if kind == "" || entry.Kind == kind {
			found = append(found, mask.entry(*entry))
		}
	}
	slices.Reverse(found)
	return found, nil
}
