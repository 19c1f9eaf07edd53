package store

import (
	"cmp"
	"context"
	"encoding/json"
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
	// Generation is the sandbox's when the job began. In a later one the job is gone.
	Generation string    `json:"life"`
	Session    string    `json:"session"`
	Command    string    `json:"command"`
	Started    time.Time `json:"started"`
	Process    shell.Job `json:"process"`
	// Command is only the start of a long one. Rest follows it, and then Cut bytes that are not kept.
	Rest string `json:"rest,omitempty"`
	Cut  int    `json:"cut,omitempty"`
	// LaunchDir and Workspace are those of the hermbox that started it. Older records have neither.
	LaunchDir shell.Bytes `json:"launch_dir,omitempty"`
	Workspace shell.Bytes `json:"workspace,omitempty"`
	// Route is nil in older records.
	Route *Route `json:"route,omitempty"`
	// Terminal is nil unless the job runs on one.
	Terminal *Terminal `json:"terminal,omitempty"`

	// State and ExitCode are as last seen.
	State    string `json:"state"`
	ExitCode int    `json:"exit_code"`
	// Ended is when its end was first seen. Older records have none.
	Ended time.Time `json:"ended,omitzero"`
	// Collected is set once the log has been moved here from the sandbox.
	Collected bool `json:"collected"`
	// Masked is set if a secret was masked in the collected log.
	Masked bool `json:"masked,omitempty"`
}

// A Terminal is what a new keeper of a job's screen must know. It holds nothing that was typed.
type Terminal struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
	// Kept is set once the screen has had a keeper, which answered the queries in the log.
	Kept bool `json:"kept,omitempty"`
	// MidLine is set while a line has been begun and not entered.
	MidLine bool `json:"mid_line,omitempty"`
}

// A Route is the part of the configuration that led to a job's sandbox. It holds no secret.
type Route struct {
	// Settings are the backend's single values, and Configured names those that the operator gave.
	Settings   map[string]json.RawMessage `json:"settings,omitempty"`
	Configured []string                   `json:"configured,omitempty"`
	// Variables are those that the backend read to find its address.
	Variables map[string]string `json:"variables,omitempty"`
	// Place is a digest of that address.
	Place string `json:"place"`
	// Credentials names the variables that are sent there. The digest tells whether they have changed.
	Credentials       []string `json:"credentials,omitempty"`
	CredentialsDigest string   `json:"credentials_digest"`
}

// ErrNoJob says that a record has been removed.
var ErrNoJob = errors.New("the job is no longer recorded")

func (s Store) jobPath(job Job, suffix string) string {
	return filepath.Join(s.Dir(job.Sandbox), "jobs", job.ID+suffix)
}

// JobLog returns the path of a collected job's log.
func (s Store) JobLog(job Job) string { return s.jobPath(job, ".log") }

// TerminalFiles are the paths that a job on a terminal has besides.
type TerminalFiles struct {
	// Socket is served by whoever holds KeeperLock, who leaves LastScreen when the job has ended.
	Socket, KeeperLock, LastScreen string
	// TypingLock is held from the judging of keys until they have been typed.
	TypingLock string
}

// TerminalFiles returns those of a job.
func (s Store) TerminalFiles(job Job) TerminalFiles {
	return TerminalFiles{
		Socket: s.jobPath(job, ".sock"), KeeperLock: s.jobPath(job, ".keeper"),
		LastScreen: s.jobPath(job, ".screen"), TypingLock: s.jobPath(job, ".typing"),
	}
}

// CreateJob writes a new record, and holds off [Store.AwaitJob] until unlock is called.
func (s Store) CreateJob(ctx context.Context, job Job) (unlock func(), err error) {
	if unlock, err = statefile.Lock(ctx, s.jobPath(job, ".lock")); err != nil {
		return nil, err
	}
	if err := statefile.Save(s.jobPath(job, ".json"), format, job); err != nil {
		unlock()
		return nil, err
	}
	s.noteChange()
	return unlock, nil
}

// AwaitJob returns the latest copy of a record, once its creator has let go of it or died.
func (s Store) AwaitJob(ctx context.Context, job Job) (Job, error) {
	unlock, err := statefile.Share(ctx, s.jobPath(job, ".lock"))
	if err != nil {
		return job, err
	}
	defer unlock()
	return s.ReloadJob(job)
}

// UpdateJob changes the latest copy of a record, and returns it.
func (s Store) UpdateJob(ctx context.Context, job Job, change func(*Job)) (Job, error) {
	unlock, err := statefile.Lock(ctx, s.jobPath(job, ".lock"))
	if err != nil {
		return job, err
	}
	defer unlock()
	if job, err = s.ReloadJob(job); err != nil {
		return job, err
	}
	change(&job)
	defer s.noteChange()
	return job, statefile.Save(s.jobPath(job, ".json"), format, job)
}

// ReloadJob returns the latest copy of a record.
func (s Store) ReloadJob(job Job) (Job, error) {
	latest, err := statefile.Load[Job](s.jobPath(job, ".json"), format)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNoJob
	}
	return latest, err
}

// RemoveJob deletes a record with its log.
func (s Store) RemoveJob(job Job) {
	defer s.noteChange()
	files := s.TerminalFiles(job)
	for _, path := range []string{
		s.JobLog(job), files.LastScreen, s.jobPath(job, ".json"), s.jobPath(job, ".lock"),
		files.Socket, files.KeeperLock, files.TypingLock,
	} {
		os.Remove(path)
	}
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
		} else if !errors.Is(err, ErrNoJob) && !errors.Is(err, statefile.ErrDamaged) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b Job) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}
