package jobs

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A Watch looks after one job, by running commands in its sandbox.
type Watch struct {
	sandboxes *sandbox.Manager
	keepers   *Keepers
	policy    *policy.Policy
	sandbox   store.Sandbox
	job       store.Job
	// mayRestart lets it start a sandbox that has stopped. Whoever holds the sandbox's lock must not.
	mayRestart bool
	// routes lead to the sandbox. The first is the one that worked last.
	routes []sandbox.Target
}

// The states that a sandbox never reports.
const (
	// StateStarting is recorded before a job is started, and stays until the sandbox says whether it was.
	StateStarting = "starting"
	// StateUnknown is a job that cannot be asked after, or whose start nobody saw and whose files are gone.
	StateUnknown = "unknown"
)

// Job returns the job's record, as last seen.
func (w *Watch) Job() store.Job { return w.job }

// Sandbox returns the record of the job's sandbox.
func (w *Watch) Sandbox() store.Sandbox { return w.sandbox }

// refresh takes up today's policy and records, for a watch that lasts as long as its job.
func (w *Watch) refresh() error {
	if p, err := w.keepers.Policies.Current(); err == nil && p != w.policy { // a mistake in it ends no screen
		w.policy, w.routes = p, nil
	}
	return w.reload()
}

func (w *Watch) reload() error {
	record, _, sandboxErr := w.sandboxes.Store.Sandbox(w.sandbox.ID)
	job, jobErr := w.sandboxes.Store.ReloadJob(w.job)
	if err := errors.Join(sandboxErr, jobErr); err != nil {
		return err
	}
	w.sandbox, w.job = record, job
	return nil
}

// LockSandbox keeps the job's sandbox from being stopped until release is called.
func (w *Watch) LockSandbox(ctx context.Context) (release func(), err error) {
	if release, err = w.sandboxes.Store.LockUse(ctx, w.sandbox.ID); err != nil {
		return nil, err
	}
	// It may have been stopped until now.
	if err := w.reload(); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// active is true until the job has been seen to end, or never to start.
func (w *Watch) active() bool {
	return w.job.State == shell.JobRunning || w.job.State == StateStarting
}

// update changes the latest copy of the record. If that cannot be saved, the watch still has the change.
func (w *Watch) update(ctx context.Context, change func(*store.Job)) error {
	latest, err := w.sandboxes.Store.UpdateJob(ctx, w.job, change)
	if err != nil {
		change(&w.job)
		return err
	}
	w.job = latest
	return nil
}

// ask runs a command that reports on the job, and records the state that it finds.
func (w *Watch) ask(ctx context.Context, command func(shell.Job) string) (shell.JobReport, error) {
	if w.job.State == StateStarting {
		// Asking cancels a start that has not happened, so whoever is starting it goes first.
		job, err := w.sandboxes.Store.AwaitJob(ctx, w.job)
		if err != nil {
			return shell.JobReport{}, err
		}
		w.job = job
	}
	output, err := w.run(ctx, command(w.job.Process))
	if err == nil {
		output, err = w.confirmEnd(ctx, command, output)
	}
	if errors.Is(err, errGone) {
		report := shell.JobReport{State: shell.JobLost}
		w.saveState(ctx, report)
		return report, nil
	}
	if err != nil {
		return shell.JobReport{}, err
	}
	return w.saveReport(ctx, output)
}

// confirmEnd asks again after a jailed job that seems to have ended, since it may only have been
// out of sight. A sandbox has a second jail after a change of jail_network, or an upgrade of hermbox.
func (w *Watch) confirmEnd(ctx context.Context, command func(shell.Job) string, output []byte) ([]byte, error) {
	if !w.active() || w.routes[0].Location != sandbox.Jail {
		return output, nil
	}
	report, err := shell.ParseJobReport(output)
	if err != nil || report.State == shell.JobRunning {
		return output, err
	}
	process := w.job.Process
	process.Elsewhere = report.RunsHere()
	return w.run(ctx, command(process))
}

// saveReport records the state in a command's output.
func (w *Watch) saveReport(ctx context.Context, output []byte) (shell.JobReport, error) {
	report, err := shell.ParseJobReport(output)
	if err == nil {
		w.saveState(ctx, report)
	}
	return report, err
}

func (w *Watch) saveState(ctx context.Context, report shell.JobReport) {
	if !w.active() || report.State == w.job.State {
		return
	}
	err := w.update(ctx, func(job *store.Job) {
		switch job.State {
		case StateStarting:
			job.Process.Supervisor, job.Process.Birth, job.Process.Shell = report.Supervisor, report.Birth, report.Shell
			job.State, job.ExitCode = report.State, report.ExitCode
			if report.State == shell.JobLost && report.Supervisor == 0 {
				job.State = StateUnknown
			}
		case shell.JobRunning:
			job.State, job.ExitCode = report.State, report.ExitCode
		}
		if job.State != shell.JobRunning && job.Ended.IsZero() {
			job.Ended = time.Now()
		}
	})
	if err != nil {
		// The sandbox can tell it again, and a full disk must not keep a job from being killed.
		w.policy.Debug("recording the state of " + w.job.ID + ": " + err.Error())
	}
}

// Poll asks after the job, unless it has been seen to end.
func (w *Watch) Poll(ctx context.Context) (err error) {
	if w.active() {
		_, err = w.ask(ctx, shell.Job.Poll)
	}
	return err
}

// HasEndedUnseen reports whether a job on this machine is recorded as running, but has left a sign of its
// end. It runs nothing. A job could forge the sign, so that is only a reason to ask.
func (w *Watch) HasEndedUnseen() bool {
	if w.job.State != shell.JobRunning || !sandbox.IsOnThisMachine(w.policy, w.sandbox) {
		return false
	}
	_, err := os.Lstat(w.job.Process.DoneFile())
	return err == nil
}

// Wait returns when the job has ended.
func (w *Watch) Wait(ctx context.Context) error {
	for backoff := newBackoff(); ; {
		if err := w.Poll(ctx); err != nil || !w.active() {
			return err
		}
		if err := backoff.wait(ctx); err != nil {
			return err
		}
	}
}

// Kill ends the job as a timeout would.
func (w *Watch) Kill(ctx context.Context) error {
	if !w.active() {
		return nil
	}
	if _, err := w.ask(ctx, shell.Job.Kill); err != nil {
		return err
	}
	// From inside, a jail cannot trace all that was started under other settings.
	inJail := len(w.routes) > 0 && w.routes[0].Location == sandbox.Jail
	if inJail {
		if err := w.job.Process.KillHere(); err != nil {
			return err
		}
	}
	if !w.active() {
		return nil
	}
	if inJail {
		if _, err := w.ask(ctx, shell.Job.Await); err != nil || !w.active() {
			return err
		}
	}
	return abi.Errorf(abi.Internal, "something that the job started could not be ended").
		WithHint("`hermbox sessions purge %s` destroys its sandbox", w.sandbox.ID)
}

// remove forgets a job that does not run.
func (w *Watch) remove(ctx context.Context) {
	_, _ = w.run(ctx, w.job.Process.Remove()) // failing that, a small directory is left
	w.sandboxes.Store.RemoveJob(w.job)
}

// A backoff spaces out polls: closely at first, and then a second apart.
type backoff struct{ pause time.Duration }

func newBackoff() *backoff { return &backoff{25 * time.Millisecond} }

func (b *backoff) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(b.pause):
		b.pause = min(b.pause*3/2, time.Second)
		return nil
	}
}
