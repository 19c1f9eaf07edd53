package runtime

import (
	"context"
	"errors"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/activity"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// A report collects what a command's caller, and the log, are told.
type report struct {
	result  Result
	notices notice.List
	// choice has no policy if the call failed before a backend was chosen.
	choice   policy.Choice
	startDir string
	// checkpoints are taken around the command.
	checkpoints *changes.Call
	call        activity.Call
}

// withReport checks a command, has run fill in a report, and turns that into a result with no secrets.
func (s *Session) withReport(
	ctx context.Context, command Command, run func(context.Context, *policy.Policy, *report) error,
) (Result, error) {
	began := time.Now()
	var report report
	defer report.call.End() // after its entry is in the log
	err := s.runtime.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		if err := command.check(); err != nil {
			return err
		}
		work := changes.Work{Kind: changes.Command, Command: command.Text}
		report.checkpoints = s.runtime.changes.Prepare(ctx, work, &report.notices)
		err := run(ctx, p, &report)
		report.result.Changed = report.checkpoints.End(report.result.Job)
		return sandbox.ExplainNoJail(report.choice, err)
	})

	if report.result.Masked {
		report.notices.Add(MaskedNotice)
	}
	result := report.result
	result.Session, result.Backend, result.Notices = s.id, command.Backend, []string{}
	result.DurationMS = time.Since(began).Milliseconds()
	switch {
	case err == nil:
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		result.Status, err = StatusInterrupted, nil
	case errors.Is(err, policy.ErrRefused):
		result.Status = StatusRefused
	default:
		result.Status = StatusError
	}
	if result.Status != StatusOK {
		result.ExitCode = result.Status.exitCode()
	}
	result.Error = abi.AsError(err)
	if p := report.choice.Policy; p != nil {
		result = report.masked(result)
		p.Log(s.logEntry(command, result, report.startDir))
	}
	if result.Error != nil {
		return result, result.Error
	}
	return result, nil
}

// masked completes a result under the policy that the command ran with.
func (r *report) masked(result Result) Result {
	p := r.choice.Policy
	result.Backend = r.choice.Name
	for _, text := range []*string{&result.Cwd, &result.EndedIn, &result.Session} {
		*text = p.Secrets.Mask(*text)
	}
	for _, text := range r.notices.All() {
		result.Notices = append(result.Notices, p.Printable(text))
	}
	if result.Error != nil {
		result.Error = abi.AsError(p.Report(result.Error)) // the policy may be newer than the call
	}
	return result
}

func (s *Session) logEntry(command Command, result Result, startDir string) logfile.Entry {
	entry := logfile.Entry{
		Kind: logfile.Command, Backend: result.Backend, Session: s.id, Command: command.Text, Cwd: startDir,
		Status: string(result.Status), ExitCode: &result.ExitCode, DurationMS: result.DurationMS,
		Job: result.Job, Changed: (*logfile.Changed)(result.Changed),
	}
	if result.Error != nil {
		entry.Reason = result.Error.Message
	} else if result.Job != "" {
		entry.ExitCode, entry.Reason = nil, "in the background, as "+result.Job
	}
	return entry
}
