package runtime

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A jobWatch looks after one job, by running commands in its sandbox.
type jobWatch struct {
	runtime *Runtime
	policy  *policy
	sandbox store.Sandbox
	job     store.Job
	// mayRestart lets it start a sandbox that has stopped. Whoever holds the sandbox's lock must not.
	mayRestart bool
	// ways lead to the sandbox. The first is the one that worked last.
	ways []*target
}

// The states that a sandbox never reports.
const (
	// jobStarting is recorded before a job is started, and stays until the sandbox says whether it was.
	jobStarting = "starting"
	// jobUnknown is a job that cannot be asked after, or whose start nobody saw and whose files are gone.
	jobUnknown = "unknown"
)

func (r *Runtime) watchJob(p *policy, sandbox store.Sandbox, job store.Job) *jobWatch {
	return &jobWatch{runtime: r, policy: p, sandbox: sandbox, job: job}
}

func (r *Runtime) eachJobIn(p *policy, sandbox store.Sandbox, f func(*jobWatch) error) error {
	jobs, err := r.store.Jobs(sandbox.ID)
	for _, job := range jobs {
		if err := f(r.watchJob(p, sandbox, job)); err != nil {
			return err
		}
	}
	return err
}

func (w *jobWatch) whileOccupied(ctx context.Context, f func(context.Context, *jobWatch) error) error {
	s := w.runtime.store
	release, err := s.Occupy(ctx, w.sandbox.ID)
	if err != nil {
		return err
	}
	defer release()
	// It may have been stopped until now.
	sandbox, _, sandboxErr := s.Sandbox(w.sandbox.ID)
	job, err := s.ReloadJob(w.job)
	if err := errors.Join(sandboxErr, err); err != nil {
		return err
	}
	w.sandbox, w.job = sandbox, job
	return f(ctx, w)
}

// active is true until the job has been seen to end, or never to start.
func (w *jobWatch) active() bool {
	return w.job.State == shell.JobRunning || w.job.State == jobStarting
}

// update changes the latest copy of the record. If that cannot be saved, the watch still has the change.
func (w *jobWatch) update(ctx context.Context, change func(*store.Job)) error {
	latest, err := w.runtime.store.UpdateJob(ctx, w.job, change)
	if err != nil {
		change(&w.job)
		return err
	}
	w.job = latest
	return nil
}

// ask runs a command that reports on the job, and records the state that it finds.
func (w *jobWatch) ask(ctx context.Context, command func(shell.Job) string) (shell.JobReport, error) {
	if w.job.State == jobStarting {
		// Asking cancels a start that has not happened, so whoever is starting it goes first.
		job, err := w.runtime.store.AwaitJob(ctx, w.job)
		if err != nil {
			return shell.JobReport{}, err
		}
		w.job = job
	}
	output, err := w.run(ctx, command(w.job.Process))
	if errors.Is(err, errJobGone) {
		report := shell.JobReport{State: shell.JobLost}
		w.record(ctx, report)
		return report, nil
	}
	if err != nil {
		return shell.JobReport{}, err
	}
	return w.learn(ctx, output)
}

// learn records the state in a command's output.
func (w *jobWatch) learn(ctx context.Context, output []byte) (shell.JobReport, error) {
	report, err := shell.ParseJobReport(output)
	if err == nil {
		w.record(ctx, report)
	}
	return report, err
}

func (w *jobWatch) record(ctx context.Context, report shell.JobReport) {
	if !w.active() || report.State == w.job.State {
		return
	}
	err := w.update(ctx, func(job *store.Job) {
		switch job.State {
		case jobStarting:
			job.Process.Supervisor, job.Process.Birth, job.Process.Shell = report.Supervisor, report.Birth, report.Shell
			job.State, job.ExitCode = report.State, report.ExitCode
			if report.State == shell.JobLost && report.Supervisor == 0 {
				job.State = jobUnknown
			}
		case shell.JobRunning:
			job.State, job.ExitCode = report.State, report.ExitCode
		}
	})
	if err != nil {
		// The sandbox can tell it again, and a full disk must not keep a job from being killed.
		w.runtime.logger.Debug(w.policy.printable("recording the state of " + w.job.ID + ": " + err.Error()))
	}
}

func (w *jobWatch) poll(ctx context.Context) (err error) {
	if w.active() {
		_, err = w.ask(ctx, shell.Job.Poll)
	}
	return err
}

func (w *jobWatch) kill(ctx context.Context) error {
	if !w.active() {
		return nil
	}
	if _, err := w.ask(ctx, shell.Job.Kill); err != nil || !w.active() {
		return err
	}
	if w.ways[0].confined {
		if err := w.job.Process.KillHere(); err != nil {
			return err
		}
		if _, err := w.ask(ctx, shell.Job.Await); err != nil || !w.active() {
			return err
		}
	}
	return abi.Errorf(abi.Internal, "something that the job started could not be ended").
		WithHint("`hermbox sessions purge %s` destroys its sandbox", w.sandbox.ID)
}

// remove forgets a job that does not run.
func (w *jobWatch) remove(ctx context.Context) {
	_, _ = w.run(ctx, w.job.Process.Remove()) // failing that, a small directory is left
	w.runtime.store.RemoveJob(w.job)
}

// jobRuns reports whether a job is seen to run in a sandbox. One that cannot be asked
// after does not count, or a broken sandbox could never be replaced.
func (r *Runtime) jobRuns(ctx context.Context, p *policy, sandbox store.Sandbox) bool {
	return errors.Is(r.eachJobIn(p, sandbox, func(w *jobWatch) error {
		if w.poll(ctx) == nil && w.job.State == shell.JobRunning {
			return errFound
		}
		return nil
	}), errFound)
}

// settleJobs ends a sandbox's jobs and saves their logs, as far as it can, before the
// sandbox is stopped. On a backend with nothing to stop, nothing else would end them.
func (r *Runtime) settleJobs(ctx context.Context, p *policy, sandbox store.Sandbox) {
	_ = r.eachJobIn(p, sandbox, func(w *jobWatch) error {
		_ = w.kill(ctx)
		_ = w.collect(ctx)
		return ctx.Err()
	})
}
