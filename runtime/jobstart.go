package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// maxJobs bounds the jobs of one sandbox. Those that have ended make room, oldest first.
const maxJobs = 64

// startJob starts the command as a job, and fills in the result. The job is recorded first,
// so that whenever hermbox dies, nothing runs that cannot be found. An error means that it did not run.
func (e *execution) startJob(ctx context.Context, dir string, state shell.State) error {
	r, t := e.runtime, e.target
	if err := r.makeRoomForJob(ctx, t); err != nil {
		return err
	}
	process, err := r.prepareJob(ctx, t, dir)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // from here on, the caller must learn what became of it
	command := t.forRecord(e.command.Text)
	w := r.watchJob(t.policy, t.record, store.Job{
		ID: "job-" + strings.ToLower(process.Tag[:10]), Sandbox: t.record.ID, Life: t.record.Life,
		Session: t.secrets.Redact(e.id), Command: command[:min(len(command), 1000)],
		Started: time.Now(), Process: process, State: jobStarting, Route: t.route(process.Tag),
		LaunchDir: shell.Bytes(r.source.Dir), Workspace: shell.Bytes(r.Workspace()),
	})
	unlock, err := r.store.CreateJob(ctx, w.job)
	if err != nil {
		w.remove(ctx)
		return abi.Errorf(abi.Internal, "the job was not started, because it could not be recorded: %v", err).
			WithHint("make sure that the profile is writable and has space")
	}

	output, startErr := r.runForJob(ctx, t, shell.Call{
		Text: process.Start(e.command.Text, state, e.jobTimeout()), Dir: dir, Env: e.environment(state),
	})
	unlock()
	switch err = w.confirmStart(ctx, output, startErr); {
	case w.job.State == shell.JobNotStarted:
		w.remove(ctx)
		return errJobNotStarted(startErr)
	case err != nil || w.job.State == jobUnknown:
		t.notices = append(t.notices,
			"contact with the sandbox was lost as the job was being started; `hermbox jobs list` tells whether it runs")
	}
	e.result.Status, e.result.Job = StatusOK, w.job.ID
	return nil
}

// confirmStart finds out what became of a start, given its output and its error.
func (w *jobWatch) confirmStart(ctx context.Context, output []byte, startErr error) error {
	if startErr == nil {
		if _, err := w.learn(ctx, output); err == nil {
			return nil
		}
	} else if isGone(startErr) {
		w.record(ctx, shell.JobReport{State: shell.JobNotStarted})
		return nil
	}
	return w.poll(ctx) // it may have started all the same
}

func errJobNotStarted(cause error) error {
	if cause == nil {
		return abi.Errorf(abi.Unsupported, "the job was not started").
			WithHint("the sandbox needs mv, and room for a few more processes")
	}
	return abi.Errorf(abi.AsError(cause).Kind, "the job was not started: %v", cause).WithHint("start it again")
}

// jobTimeout is zero unless a timeout is asked for or pinned, since a job is for what takes long.
func (e *execution) jobTimeout() time.Duration {
	if setting, _ := e.target.config.Get("terminal.timeout"); e.command.Timeout > 0 || setting.Pinned {
		return e.target.config.Duration("terminal.timeout")
	}
	return 0
}

// prepareJob makes a job's directory. It is also what finds that the sandbox has vanished,
// or that the job could not start in dir.
func (r *Runtime) prepareJob(ctx context.Context, t *target, dir string) (shell.Job, error) {
	process := shell.Job{Tag: rand.Text()}
	output := boundedBuffer{limit: shell.MaxJobReply}
	outcome, err := r.runInSandbox(ctx, t, shell.Call{
		Text: process.Prepare(), Dir: dir, Env: t.jobEnvironment(), Timeout: jobCallTime, Stdout: &output, Stderr: io.Discard,
	})
	switch {
	case ctx.Err() != nil:
		return process, ctx.Err()
	case err != nil:
		return process, err
	case outcome.TimedOut:
		return process, fmt.Errorf("the job was not started: %w", errJobCallSlow)
	}
	err = process.Prepared(string(output.data))
	return process, err
}

func (r *Runtime) makeRoomForJob(ctx context.Context, t *target) error {
	jobs, err := r.store.Jobs(t.record.ID)
	if err != nil || len(jobs) < maxJobs {
		return err
	}
	for _, job := range jobs {
		w := r.watchJob(t.policy, t.record, job)
		w.mayRestart = true
		if w.poll(ctx) == nil && !w.active() {
			w.remove(ctx)
			return nil
		}
	}
	return abi.Errorf(abi.LimitExceeded, "%d jobs are running in this sandbox", maxJobs).WithHint("end one with `hermbox jobs kill`")
}
