package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/jobs"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// A JobScreen is a job on a terminal, with what that shows.
type JobScreen struct {
	JobInfo
	Screen console.Screen `json:"screen"`
}

// JobScreen returns what a person would see on a job's terminal, or last saw if the job has ended.
func (r *Runtime) JobScreen(ctx context.Context, id string, wait console.Wait) (out JobScreen, err error) {
	out.JobInfo, err = r.withJob(ctx, id, func(w *jobs.Watch, ctx context.Context) (err error) {
		out.Screen, err = w.Screen(ctx, wait)
		return err
	})
	return out, err
}

// Typing is what [Runtime.SendToJob] types. Approved and Ask are as in a [Command].
type Typing struct {
	Keys     console.Keys
	Wait     console.Wait
	Approved bool
	Ask      Asker
}

// SendToJob types on a job's terminal, and returns its screen. The lines that it enters need approval as
// commands do. After a refusal, nothing has been typed.
func (r *Runtime) SendToJob(ctx context.Context, id string, typing Typing) (out JobScreen, err error) {
	call := r.changes.Prepare(ctx, changes.Work{Kind: changes.Command, Command: "(typed into " + id + ")"}, nil)
	approve := func(ctx context.Context, t sandbox.Target, keys approval.Typing) (approval.Unfinished, error) {
		caller := consent.Caller{Approved: typing.Approved, Ask: askerOf(typing.Ask), Coverage: call.Coverage(t)}
		left, err := r.consent.ApproveKeys(ctx, t, keys, caller)
		if err != nil {
			return left, err
		}
		return left, call.Begin(t)
	}
	out.JobInfo, err = r.withJob(ctx, id, func(w *jobs.Watch, ctx context.Context) (err error) {
		defer call.End("")
		out.Screen, err = w.Send(ctx, typing.Keys, approve, typing.Wait)
		return err
	})
	return out, err
}

// AttachToJob joins a job's terminal to a person's, until its Keys end or the job does. Those keys are
// neither checked nor logged, so never offer it to a model.
func (r *Runtime) AttachToJob(ctx context.Context, id string, terminal console.Terminal) (JobInfo, error) {
	return r.withJob(ctx, id, func(w *jobs.Watch, ctx context.Context) error { return w.Attach(ctx, terminal) })
}

// KeepScreen keeps a job's screen until the job ends, for [Options.ScreenKeeper].
func (r *Runtime) KeepScreen(ctx context.Context, id string) error {
	return r.call(ctx, func(ctx context.Context, p *policy.Policy) error { return r.jobs.Keep(ctx, p, id) })
}
