package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// JobInfo describes a command that was started with [Command.Background].
type JobInfo struct {
	ID      string `json:"id"`
	Backend string `json:"backend"`
	Session string `json:"session"`
	// Workspace is the project that it was started from, if that is known.
	Workspace string    `json:"workspace,omitempty"`
	Command   string    `json:"command"`
	Started   time.Time `json:"started"`
	// State is "running" for as long as anything holds the job's output. Then it is
	// "exited", "killed", "timeout", or "lost" if its sandbox ended first. It is "not_started"
	// if hermbox died before starting it, and "unknown" if the sandbox cannot tell.
	State string `json:"state"`
	// ExitCode is nil unless the job's end was seen.
	ExitCode *int `json:"exit_code"`
	// Masked is set by [Runtime.JobLog] if a secret in the output was replaced with [Mask].
	Masked bool `json:"masked,omitempty"`
}

func (w *jobWatch) info() JobInfo {
	job := w.job
	info := JobInfo{
		ID: job.ID, Backend: w.sandbox.Backend, Session: w.policy.secrets.Redact(job.Session),
		Workspace: cmp.Or(string(job.Workspace), w.sandbox.Workspace), Command: w.policy.forRecord(job.Command),
		Started: job.Started.UTC(), State: job.State,
	}
	switch job.State {
	case shell.JobExited, shell.JobKilled:
		info.ExitCode = &job.ExitCode
	case shell.JobTimedOut:
		info.ExitCode = new(StatusTimeout.exitCode())
	case jobStarting:
		info.State = jobUnknown
	}
	return info
}

// Jobs lists the profile's jobs, oldest first. It asks after those that were running.
func (r *Runtime) Jobs(ctx context.Context) ([]JobInfo, error) {
	all := []JobInfo{}
	err := r.eachJob(ctx, func(ctx context.Context, w *jobWatch) error {
		err := w.poll(ctx)
		if errors.Is(err, store.ErrNoJob) {
			return nil // its start failed while this call waited
		}
		info := w.info()
		if err != nil {
			r.logger.Warn(w.policy.printable(w.job.ID + ": " + withHint(abi.AsError(err))))
			info.State = jobUnknown
		}
		all = append(all, info)
		return ctx.Err()
	})
	slices.SortStableFunc(all, func(a, b JobInfo) int { return a.Started.Compare(b.Started) })
	return all, err
}

// WaitJob returns when a job has ended. If ctx is done first, the job runs on, and is
// described along with the error.
func (r *Runtime) WaitJob(ctx context.Context, id string) (JobInfo, error) {
	return r.withJob(ctx, id, func(ctx context.Context, w *jobWatch) error {
		for pace := newPace(); ; {
			if err := w.poll(ctx); err != nil || !w.active() {
				return err
			}
			if err := pace.wait(ctx); err != nil {
				return err
			}
		}
	})
}

// KillJob ends a job as a timeout would. One that has ended is left as it is.
func (r *Runtime) KillJob(ctx context.Context, id string) (JobInfo, error) {
	return r.withJob(ctx, id, func(ctx context.Context, w *jobWatch) error { return w.kill(ctx) })
}

// JobLog writes a job's output, both streams together and with secrets masked. At least
// its last 2 MiB are kept. With follow, it goes on until the job ends.
func (r *Runtime) JobLog(ctx context.Context, id string, to io.Writer, follow bool) (JobInfo, error) {
	var masked bool
	info, err := r.withJob(ctx, id, func(ctx context.Context, w *jobWatch) (err error) {
		masked, err = w.writeLog(ctx, to, follow)
		return err
	})
	info.Masked = masked
	return info, err
}

var errFound = errors.New("found")

// withJob calls f for one job, and keeps its sandbox from being stopped meanwhile.
func (r *Runtime) withJob(ctx context.Context, id string, f func(context.Context, *jobWatch) error) (info JobInfo, err error) {
	searchErr := r.eachJob(ctx, func(ctx context.Context, w *jobWatch) error {
		if w.job.ID != id {
			return nil
		}
		if err = w.whileOccupied(ctx, f); err != nil && ctx.Err() == nil {
			err = w.policy.report(err)
		}
		info = w.info()
		return errFound
	})
	switch {
	case searchErr == nil:
		return info, abi.Errorf(abi.Invalid, "there is no job %q", id).WithHint("`hermbox jobs list` shows them")
	case !errors.Is(searchErr, errFound):
		return info, searchErr
	}
	return info, err
}

func (r *Runtime) eachJob(ctx context.Context, f func(context.Context, *jobWatch) error) error {
	ctx, p, end, err := r.beginWithPolicy(ctx)
	if err != nil {
		return err
	}
	defer end()
	sandboxes, err := r.store.Sandboxes()
	for _, sandbox := range sandboxes {
		err := r.eachJobIn(p, sandbox, func(w *jobWatch) error {
			w.mayRestart = true
			return f(ctx, w)
		})
		if err != nil {
			return err
		}
	}
	return err
}

// A pace spaces out polls: closely at first, and then a second apart.
type pace struct{ pause time.Duration }

func newPace() *pace { return &pace{25 * time.Millisecond} }

func (p *pace) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(p.pause):
		p.pause = min(p.pause*3/2, time.Second)
		return nil
	}
}
