package runtime

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A jobWatch looks after one job, by running commands in its sandbox.
type jobWatch struct {
	runtime *Runtime
	policy  *policy
	sandbox store.Sandbox
	job     store.Job
}

func (r *Runtime) eachJobIn(p *policy, sandbox store.Sandbox, f func(*jobWatch) error) error {
	jobs, err := r.store.Jobs(sandbox.ID)
	for _, job := range jobs {
		if err := f(&jobWatch{r, p, sandbox, job}); err != nil {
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

var errJobGone = abi.Errorf(abi.SandboxGone, "the job's output was lost with its sandbox")

// run runs one of the job's commands. It never creates a sandbox.
func (w *jobWatch) run(ctx context.Context, text string) ([]byte, error) {
	if !w.sandbox.Ready || w.sandbox.Life != w.job.Life {
		return nil, errJobGone
	}
	t, err := w.runtime.reach(w.policy, w.sandbox)
	if err == nil && t.confined {
		err = w.runtime.reconfine(t)
	}
	if err != nil {
		return nil, err
	}
	env, _ := t.environment()
	output := boundedBuffer{limit: shell.MaxJobReply}
	outcome, err := w.runtime.shell.Run(ctx, t.shellSandbox(), shell.Call{
		Text: text, Dir: "/", Env: env, Timeout: time.Minute, Stdout: &output, Stderr: io.Discard,
	})
	if outcome.TimedOut {
		err = abi.Errorf(abi.Unreachable, "the sandbox did not report on the job within a minute")
	}
	return output.data, cmp.Or(ctx.Err(), err)
}

// ask runs a command that reports on the job, and records the state that it finds.
func (w *jobWatch) ask(ctx context.Context, text string) (report shell.JobReport, err error) {
	output, err := w.run(ctx, text)
	if err == nil {
		report, err = shell.ParseJobReport(output)
	} else if abi.AsError(err).Kind == abi.SandboxGone {
		report.State, err = shell.JobLost, nil
	}
	if err != nil || w.job.State != shell.JobRunning || report.State == shell.JobRunning {
		return report, err
	}
	w.job.State, w.job.ExitCode = report.State, report.ExitCode
	return report, w.runtime.store.SaveJob(w.job)
}

func (w *jobWatch) poll(ctx context.Context) (err error) {
	if w.job.State == shell.JobRunning {
		_, err = w.ask(ctx, w.job.Process.Poll())
	}
	return err
}

func (w *jobWatch) kill(ctx context.Context) (err error) {
	if w.job.State == shell.JobRunning {
		_, err = w.ask(ctx, w.job.Process.Kill())
	}
	if err == nil && w.job.State == shell.JobRunning {
		return abi.Errorf(abi.Internal, "something that the job started could not be ended").
			WithHint("`hermbox sessions purge %s` destroys its sandbox", w.sandbox.ID)
	}
	return err
}

// writeLog writes the job's output, and reports whether a secret was masked in it. The secrets
// of the job's own project count, wherever this process was launched.
func (w *jobWatch) writeLog(ctx context.Context, to io.Writer, follow bool) (masked bool, err error) {
	project := w.policy.config.AssignmentsIn(cmp.Or(string(w.job.LaunchDir), w.sandbox.Workspace))
	redactor := w.policy.secrets.Masking(keeperVariables(project)).Writer(to)
	if w.job.Collected {
		err = copyFile(redactor, w.runtime.store.JobLog(w.job))
	} else {
		err = w.copyLog(ctx, redactor, follow)
	}
	err = errors.Join(err, redactor.Close())
	return redactor.Masked() || w.job.Masked, err
}

func copyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// copyLog reads the log in the sandbox, piece by piece.
func (w *jobWatch) copyLog(ctx context.Context, to io.Writer, follow bool) error {
	var offset int64
	// A job that never stops printing must not hold a reader who only wants what is there.
	const piecesKept = 3
	for pace, pieces := newPace(), 0; follow || pieces < piecesKept; pieces++ {
		report, err := w.ask(ctx, w.job.Process.Read(offset))
		if err != nil {
			return err
		}
		if report.Offset > offset {
			fmt.Fprintf(to, "[... %d bytes left out ...]\n", report.Offset-offset)
		}
		if _, err := to.Write(report.Output); err != nil {
			return err
		}
		offset = report.Offset + int64(len(report.Output))
		switch {
		case len(report.Output) > 0:
			pace = newPace()
		case report.State == shell.JobLost:
			_, err = io.WriteString(to, "[... the rest was lost with the job's sandbox ...]\n")
			return err
		case report.Full:
			_, err = io.WriteString(to, "[... the rest could not be written to the sandbox's disk ...]\n")
			return err
		case report.State != shell.JobRunning || !follow:
			return nil
		default:
			if err := pace.wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// collect moves the log of a job that has ended to this machine.
func (w *jobWatch) collect(ctx context.Context) error {
	if w.job.Collected {
		return nil
	}
	var log bytes.Buffer
	masked, err := w.writeLog(ctx, &log, false)
	if err != nil {
		return err
	}
	w.job.Collected, w.job.Masked = true, masked
	s := w.runtime.store
	if err := cmp.Or(statefile.Write(s.JobLog(w.job), log.Bytes()), s.SaveJob(w.job)); err != nil {
		return err
	}
	_, _ = w.run(ctx, w.job.Process.Remove()) // it is only a temporary file
	return nil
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
		return w.collect(ctx)
	})
}

// A boundedBuffer refuses more than its limit.
type boundedBuffer struct {
	limit int
	data  []byte
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		return 0, abi.Errorf(abi.LimitExceeded, "the sandbox's reply is longer than %d bytes", b.limit)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
