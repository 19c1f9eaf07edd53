package runtime

import (
	"context"
	"slices"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// errand calls f with the session's target on a backend, for work that hermbox does in a
// sandbox on its own account, such as moving a file. The sandbox may not exist yet; f
// calls [Runtime.useSandbox] if it needs it. Notices are logged, and errors made printable.
func (s *Session) errand(ctx context.Context, backend string, f func(context.Context, *target) error) error {
	r := s.runtime
	ctx, p, end, err := r.beginWithPolicy(ctx)
	if err != nil {
		return err
	}
	defer end()
	t, err := p.choose(config.Call{Backend: backend})
	if err == nil {
		err = r.locate(t, s.id)
	}
	if err == nil {
		err = r.followAddress(ctx, t)
	}
	if err == nil {
		err = f(ctx, t)
	}
	for _, notice := range t.notices {
		if !slices.Contains(p.config.Warnings(), notice) { // those were logged on loading
			r.logger.Info(t.printable(notice))
		}
	}
	if err != nil {
		return t.report(err)
	}
	return nil
}

// runInSandbox runs a shell in a sandbox that is in use. One that has vanished is made
// again, once.
func (r *Runtime) runInSandbox(ctx context.Context, t *target, call shell.Call) (shell.Outcome, error) {
	outcome, err := r.shell.Run(ctx, t.shellSandbox(), call)
	if !isGone(err) || t.sandbox.Trial {
		return outcome, err
	}
	if err := r.createSandbox(ctx, t, t.record.Life); err != nil {
		return outcome, err
	}
	if t.needsCache {
		t.needsCache = false // sending it comes through here too
		r.syncCache(ctx, t)
	}
	return r.shell.Run(ctx, t.shellSandbox(), call)
}
