package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A Job is the record of a background job.
type Job struct {
	ID      string `json:"id"`
	Sandbox string `json:"sandbox"`
	// Life is the sandbox's when the job began. In a later one the job is gone.
	Life    string    `json:"life"`
	Session string    `json:"session"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Process shell.Job `json:"process"`
	// LaunchDir and Workspace are those of the hermbox that started it. Older records have neither.
	LaunchDir shell.Bytes `json:"launch_dir,omitempty"`
	Workspace shell.Bytes `json:"workspace,omitempty"`

	// State and ExitCode are as last seen.
	State    string `json:"state"`
	ExitCode int    `json:"exit_code"`
	// Collected is set once the log has been moved here from the sandbox.
	Collected bool `json:"collected"`
	// Masked is set if a secret was masked in the collected log.
	Masked bool `json:"masked,omitempty"`
}

func (s Store) jobPath(job Job, suffix string) string {
	return filepath.Join(s.Dir(job.Sandbox), "jobs", job.ID+suffix)
}

// JobLog returns the path of a collected job's log.
func (s Store) JobLog(job Job) string { return s.jobPath(job, ".log") }

// SaveJob writes a record.
func (s Store) SaveJob(job Job) error { return statefile.Save(s.jobPath(job, ".json"), format, job) }

// ReloadJob returns the latest copy of a record.
func (s Store) ReloadJob(job Job) (Job, error) {
	return statefile.Load[Job](s.jobPath(job, ".json"), format)
}

// RemoveJob deletes a record with its log.
func (s Store) RemoveJob(job Job) {
	os.Remove(s.JobLog(job))
	os.Remove(s.jobPath(job, ".json"))
}

// Jobs returns a sandbox's records that are not damaged, oldest first.
func (s Store) Jobs(sandbox string) (all []Job, _ error) {
	entries, err := os.ReadDir(filepath.Join(s.Dir(sandbox), "jobs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if !isRecord {
			continue
		}
		job, err := s.ReloadJob(Job{ID: id, Sandbox: sandbox})
		if err == nil {
			all = append(all, job)
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b Job) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}
