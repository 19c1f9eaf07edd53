package runtime

import (
	"cmp"
	"context"
	"slices"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/files"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// withTarget calls f with the session's target on a backend, for a call that has no result to
// give notices in. They go to the logger.
func withTarget[T any](
	ctx context.Context, s *Session, backend string, f func(context.Context, sandbox.Target, *notice.List) (T, error),
) (value T, err error) {
	err = s.runtime.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		var notices notice.List
		t, err := s.locateFiles(ctx, p, backend, &notices)
		if err == nil {
			value, err = f(ctx, t, &notices)
		} else {
			err = files.NotAboutTheFile(err)
		}
		logNotices(p, &notices)
		return err
	})
	return value, err
}

func logNotices(p *policy.Policy, notices *notice.List) {
	for _, text := range notices.All() {
		if !slices.Contains(p.Config.Warnings(), text) { // those were logged on loading
			p.Info(text)
		}
	}
}

func (s *Session) locateFiles(
	ctx context.Context, p *policy.Policy, backend string, notices *notice.List,
) (sandbox.Target, error) {
	_, t, err := s.runtime.locate(p, config.Call{Backend: backend, Agent: s.agent}, s.id, notices)
	if err != nil {
		return t, err
	}
	if t, err = s.runtime.sandboxes.FollowAddress(ctx, t); err != nil {
		return t, err
	}
	return s.runtime.sandboxes.WithRecordedHome(t)
}

// withFiles is [withTarget] for a call that moves files.
func withFiles[T any](
	ctx context.Context, s *Session, options FileOptions, f func(context.Context, *files.Op) (T, error),
) (T, error) {
	move := func(ctx context.Context, t sandbox.Target, notices *notice.List) (T, error) {
		call := s.runtime.changes.Prepare(ctx, changes.Work{Kind: changes.Write}, notices)
		defer call.End("")
		op := files.NewOp(s.runtime.sandboxes, t, files.Options{
			FromLaunchDir: options.FromLaunchDir,
			MaxBytes:      min(cmp.Or(options.MaxBytes, DefaultMaxTransfer), 1<<62),
			Progress:      options.Progress,
			Approve: func(ctx context.Context, t sandbox.Target, commands ...string) (bool, error) {
				caller := consent.Caller{Approved: options.Approved, Ask: askerOf(options.Ask)}
				caller.Coverage, call.Command = call.Coverage(t), commands[0]
				asked, err := s.runtime.consent.ApproveWrite(ctx, t, commands, caller, notices)
				if err != nil {
					return false, err
				}
				return asked, call.Begin(t)
			},
		}, notices)
		defer op.Close()
		return f(ctx, op)
	}
	return withTarget(ctx, s, options.Backend, move)
}

// translate returns name as it is after an error.
func (s *Session) translate(
	ctx context.Context, backend, name string, to func(sandbox.Target, string) string,
) (string, error) {
	translated, err := withTarget(ctx, s, backend,
		func(_ context.Context, t sandbox.Target, _ *notice.List) (string, error) {
			return to(t, name), nil
		})
	return cmp.Or(translated, name), err
}
