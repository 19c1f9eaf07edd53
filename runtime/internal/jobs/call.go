package jobs

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// callTimeout bounds each of the commands that look after a job.
const callTimeout = time.Minute

var (
	errSlow    = abi.Errorf(abi.Unreachable, "the sandbox did not report on the job within a minute")
	errGone    = abi.Errorf(abi.SandboxGone, "the job's output was lost with its sandbox")
	errStopped = abi.Errorf(abi.Unreachable, "the job's sandbox has stopped, and the job's end is recorded in it").
			WithHint("run a command there, which starts it again")
	errNoTerminal = abi.Errorf(abi.Unreachable, "the job's terminal cannot be reached").
			WithHint("a command may have removed the job's files; kill the job, and start it again")
)

// run runs one of the job's commands. If the sandbox is not running, it returns errStopped,
// or errGone if the sandbox's files went with it.
func (w *Watch) run(ctx context.Context, text string) ([]byte, error) {
	output, err := w.runIfUp(ctx, text)
	if errors.Is(err, errStopped) && w.mayRestart {
		if err := w.restart(ctx); err != nil {
			return nil, err
		}
		return w.runIfUp(ctx, text)
	}
	return output, err
}

func (w *Watch) findRoutes() (err error) {
	if !w.sandbox.Ready {
		return w.errNotUp()
	}
	if len(w.routes) == 0 {
		w.routes, err = w.sandboxes.Routes(w.policy, w.sandbox, w.job.Route, w.job.Process.Tag)
	}
	return err
}

// stream runs one of the job's commands with streams of the caller's. Those cannot be used twice, so it
// takes only the route that worked last.
func (w *Watch) stream(ctx context.Context, call shell.Call) error {
	if err := w.findRoutes(); err != nil {
		return err
	}
	call.Dir, call.Env, call.Stderr = "/", w.routes[0].JobEnvironment(), io.Discard
	outcome, err := w.sandboxes.RunIfUp(ctx, w.routes[0], call)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case sandbox.IsGone(err):
		return w.errNotUp()
	case outcome.TimedOut:
		return errSlow
	case err == nil && outcome.ExitCode != 0:
		return errNoTerminal
	}
	return err
}

func (w *Watch) runIfUp(ctx context.Context, text string) (output []byte, err error) {
	if err := w.findRoutes(); err != nil {
		return nil, err
	}
	for ; len(w.routes) > 0; w.routes = w.routes[1:] {
		t := w.routes[0]
		output, err = w.runIn(ctx, t, shell.Call{Text: text, Dir: "/", Env: t.JobEnvironment()})
		if err == nil || ctx.Err() != nil {
			break
		}
		if sandbox.IsGone(err) {
			return nil, w.errNotUp()
		}
	}
	return output, err
}

// runIn returns what a call prints. It never creates a sandbox.
func (w *Watch) runIn(ctx context.Context, t sandbox.Target, call shell.Call) ([]byte, error) {
	output := capture.Limited{Limit: shell.MaxJobReply}
	call.Timeout, call.Stdout, call.Stderr = callTimeout, &output, io.Discard
	outcome, err := w.sandboxes.RunIfUp(ctx, t, call)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case outcome.TimedOut:
		return nil, errSlow
	}
	return output.Data, err
}

func (w *Watch) errNotUp() error {
	entry, err := w.policy.Lookup(w.sandbox.Backend)
	if err != nil {
		return err
	}
	// A machine or an account keeps its files, and even its processes, whatever hermbox recorded.
	m := entry.Manifest()
	if !w.sandbox.Persistent && (m.Flags.IsContainer || m.Capabilities.Confined != nil) {
		return errGone
	}
	return errStopped
}

// restart starts a stopped sandbox again, provided that a command would start it just as it was.
func (w *Watch) restart(ctx context.Context) error {
	var notices notice.List
	t, ok := w.sandboxes.TargetForRestart(w.policy, w.sandbox, &notices)
	if !ok {
		return errStopped
	}
	lease, err := w.sandboxes.Use(ctx, t, &notices)
	if err != nil {
		return err
	}
	defer lease.Release()
	// Running nothing is what finds that the sandbox has vanished.
	_, err = lease.Run(ctx, shell.Call{Dir: "/", Env: t.JobEnvironment(), Timeout: callTimeout, Stdout: io.Discard})
	for _, text := range notices.All() {
		w.policy.Info(text)
	}
	w.sandbox, w.routes = lease.Target().Record, nil
	return err
}
