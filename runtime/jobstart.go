package runtime

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// maxJobs bounds the jobs of one sandbox. Those that have ended make room, oldest first.
const maxJobs = 64

// startJob starts the command as a job, and fills in the result.
func (e *execution) startJob(ctx context.Context, dir string, state shell.State) error {
	r, t := e.runtime, e.target
	if err := r.makeRoomForJob(ctx, t); err != nil {
		return err
	}
	// A job is for what takes long, so it has a timeout only if one is asked for or pinned.
	var timeout time.Duration
	if setting, _ := t.config.Get("terminal.timeout"); e.command.Timeout > 0 || setting.Pinned {
		timeout = t.config.Duration("terminal.timeout")
	}
	process := shell.Job{Tag: rand.Text()}
	output := boundedBuffer{limit: shell.MaxJobReply}
	// Once begun, a job must be recorded, so its start is not to be interrupted.
	_, err := r.runInSandbox(context.WithoutCancel(ctx), t, shell.Call{
		Text: process.Start(e.command.Text, state, timeout), Dir: dir, Env: e.environment(state),
		Timeout: time.Minute, Stdout: &output,
	})
	if err == nil {
		err = process.Started(string(output.data))
	}
	if err != nil {
		return err
	}

	command := t.forRecord(e.command.Text)
	job := store.Job{
		ID: "job-" + strings.ToLower(process.Tag[:10]), Sandbox: t.record.ID, Life: t.record.Life,
		Session: t.secrets.Redact(e.id), Command: command[:min(len(command), 1000)],
		Started: time.Now(), Process: process, State: shell.JobRunning,
		LaunchDir: shell.Bytes(r.source.Dir), Workspace: shell.Bytes(r.Workspace()),
	}
	if err := r.store.SaveJob(job); err != nil {
		_ = (&jobWatch{r, t.policy, t.record, job}).kill(context.WithoutCancel(ctx)) // nobody could find it again
		return err
	}
	e.result.Status, e.result.Job = StatusOK, job.ID
	return nil
}

func (r *Runtime) makeRoomForJob(ctx context.Context, t *target) error {
	jobs, err := r.store.Jobs(t.record.ID)
	if err != nil || len(jobs) < maxJobs {
		return err
	}
	for _, job := range jobs {
		w := &jobWatch{r, t.policy, t.record, job}
		if w.poll(ctx) == nil && w.job.State != shell.JobRunning {
			_, _ = w.run(ctx, job.Process.Remove()) // it is only a temporary file
			r.store.RemoveJob(job)
			return nil
		}
	}
	return abi.Errorf(abi.LimitExceeded, "%d jobs are running in this sandbox", maxJobs).WithHint("end one with `hermbox jobs kill`")
}
