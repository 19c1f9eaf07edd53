package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/jobs"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// JobInfo describes a command that was started with [Command.Background].
type JobInfo struct {
	ID      string `json:"id"`
	Backend string `json:"backend"`
	Sandbox string `json:"sandbox,omitempty"`
	Session string `json:"session"`
	// Workspace is the project that it was started from, if that is known.
	Workspace string `json:"workspace,omitempty"`
	// Command lacks its last Cut bytes. A list has up to 64 KiB of it, and the other calls 1,000 bytes.
	Command string    `json:"command"`
	Cut     int       `json:"cut,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"` // when that was first seen
	// State is "running" for as long as anything holds the job's output. Then it is
	// "exited", "killed", "timeout", or "lost" if its sandbox ended first. It is "not_started"
	// if hermbox died before starting it, and "unknown" if the sandbox cannot tell.
	State string `json:"state"`
	// ExitCode is nil unless the job's end was seen.
	ExitCode *int `json:"exit_code"`
	// Terminal is set for a job that was started with [Command.Terminal].
	Terminal bool `json:"tty,omitempty"`
	// Masked is set by [Runtime.JobLog] if a secret in the output was replaced with [Mask].
	Masked bool `json:"masked,omitempty"`
}

func jobInfo(p *policy.Policy, w *jobs.Watch, withRest bool) JobInfo {
	job, record := w.Job(), w.Sandbox()
	if withRest {
		job.Command, job.Rest = job.Command+job.Rest, ""
	}
	info := JobInfo{
		ID: job.ID, Backend: record.Backend, Sandbox: record.ID, Session: p.Secrets.Mask(job.Session),
		Workspace: cmp.Or(string(job.Workspace), record.Workspace),
		Command:   p.MaskForStorage(w.Mask(job.Command)), Cut: len(job.Rest) + job.Cut,
		Started: job.Started.UTC(), Ended: job.Ended.UTC(), State: job.State, Terminal: job.Terminal != nil,
	}
	switch job.State {
	case shell.JobExited, shell.JobKilled:
		info.ExitCode = &job.ExitCode
	case shell.JobTimedOut:
		info.ExitCode = new(StatusTimeout.exitCode())
	case jobs.StateStarting:
		info.State = jobs.StateUnknown
	}
	return info
}

// startJob gives a job no timeout unless one is asked for or pinned, since a job is for what takes long.
func (s *Session) startJob(
	ctx context.Context, lease *sandbox.Lease, command Command, start sandbox.Start, state shell.State,
) (ran, error) {
	request := jobs.Request{Text: command.Text, Dir: start.Dir, State: state, Terminal: command.Terminal}
	if settings := lease.Target().Policy.Settings; command.Timeout > 0 || settings.TimeoutPinned {
		request.Timeout = settings.Timeout
	}
	id, err := s.runtime.jobs.Start(ctx, lease, request)
	return ran{result: Result{Status: StatusOK, Job: id}}, err
}

// Jobs lists the profile's jobs, oldest first. It asks after those that were running.
func (r *Runtime) Jobs(ctx context.Context) ([]JobInfo, error) {
	return r.listJobs(ctx, func(*jobs.Watch) bool { return true })
}

// RecordedJobs is [Runtime.Jobs] as they were last seen. It asks only after those that seem to have ended since.
func (r *Runtime) RecordedJobs(ctx context.Context) ([]JobInfo, error) {
	return r.listJobs(ctx, (*jobs.Watch).HasEndedUnseen)
}

func (r *Runtime) listJobs(ctx context.Context, shouldAsk func(*jobs.Watch) bool) ([]JobInfo, error) {
	all := []JobInfo{}
	err := r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		watches, listErr := r.jobs.List(p)
		for _, w := range watches {
			var err error
			if shouldAsk(w) {
				if err = w.Poll(ctx); errors.Is(err, store.ErrNoJob) {
					continue // its start failed while this call waited
				}
				r.changes.NoteJob(ctx, p, w)
			}
			info := jobInfo(p, w, true)
			if err != nil {
				p.Warn(info.ID + ": " + policy.WithHint(err))
				info.State = jobs.StateUnknown
			}
			all = append(all, info)
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		return listErr
	})
	slices.SortStableFunc(all, func(a, b JobInfo) int { return a.Started.Compare(b.Started) })
	return all, err
}

// WaitJob returns when a job has ended. If ctx is done first, the job runs on, and is
// described along with the error.
func (r *Runtime) WaitJob(ctx context.Context, id string) (JobInfo, error) {
	return r.withJob(ctx, id, (*jobs.Watch).Wait)
}

// KillJob ends a job as a timeout would. One that has ended is left as it is.
func (r *Runtime) KillJob(ctx context.Context, id string) (JobInfo, error) {
	return r.withJob(ctx, id, (*jobs.Watch).Kill)
}

// JobLog writes a job's output, both streams together and with secrets masked. At least
// its last 2 MiB are kept. With follow, it goes on until the job ends.
func (r *Runtime) JobLog(ctx context.Context, id string, to io.Writer, follow bool) (JobInfo, error) {
	var masked bool
	info, err := r.withJob(ctx, id, func(w *jobs.Watch, ctx context.Context) (err error) {
		masked, err = w.WriteLog(ctx, to, follow)
		return err
	})
	info.Masked = masked
	return info, err
}

// withJob calls f for one job, and keeps its sandbox from being stopped meanwhile.
func (r *Runtime) withJob(ctx context.Context, id string, f func(*jobs.Watch, context.Context) error) (JobInfo, error) {
	var info JobInfo
	err := r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		w, err := r.jobs.Find(p, id)
		if err != nil {
			return err
		}
		defer func() { info = jobInfo(p, w, false) }()
		release, err := w.LockSandbox(ctx)
		if err != nil {
			return err
		}
		defer release()
		defer r.changes.NoteJob(ctx, p, w)
		return f(w, ctx)
	})
	return info, err
}
