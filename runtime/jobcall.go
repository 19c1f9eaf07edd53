package runtime

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// jobCallTime bounds each of the commands that look after a job.
const jobCallTime = time.Minute

var (
	errJobCallSlow = abi.Errorf(abi.Unreachable, "the sandbox did not report on the job within a minute")
	errJobGone     = abi.Errorf(abi.SandboxGone, "the job's output was lost with its sandbox")
	errJobStopped  = abi.Errorf(abi.Unreachable, "the job's sandbox has stopped, and the job's end is recorded in it").
			WithHint("run a command there, which starts it again")
)

// run runs one of the job's commands. If the sandbox is not running, it returns errJobStopped,
// or errJobGone if the sandbox's files went with it.
func (w *jobWatch) run(ctx context.Context, text string) ([]byte, error) {
	output, err := w.runIfUp(ctx, text)
	if errors.Is(err, errJobStopped) && w.mayRestart {
		if err := w.restart(ctx); err != nil {
			return nil, err
		}
		return w.runIfUp(ctx, text)
	}
	return output, err
}

func (w *jobWatch) runIfUp(ctx context.Context, text string) (output []byte, err error) {
	if !w.sandbox.Ready {
		return nil, w.errNotUp()
	}
	if len(w.ways) == 0 {
		if w.ways, err = w.targets(); err != nil {
			return nil, err
		}
	}
	for ; len(w.ways) > 0; w.ways = w.ways[1:] {
		t := w.ways[0]
		if err := t.makePrivateDirs(); err != nil {
			return nil, err
		}
		output, err = w.runtime.runForJob(ctx, t, shell.Call{Text: text, Dir: "/", Env: t.jobEnvironment()})
		if err == nil || ctx.Err() != nil {
			break
		}
		if isGone(err) {
			return nil, w.errNotUp()
		}
	}
	return output, err
}

func (w *jobWatch) errNotUp() error {
	entry, err := w.policy.lookup(w.sandbox.Backend)
	if err != nil {
		return err
	}
	// A machine or an account keeps its files, and even its processes, whatever hermbox recorded.
	m := entry.Manifest()
	if !w.sandbox.Persistent && (m.Flags.IsContainer || m.Capabilities.Confined != nil) {
		return errJobGone
	}
	return errJobStopped
}

// restart starts a stopped sandbox again, provided that a command would start it just as it was.
func (w *jobWatch) restart(ctx context.Context) error {
	r := w.runtime
	if _, err := w.policy.choose(config.Call{Backend: w.sandbox.Backend}); err != nil {
		return errJobStopped
	}
	t, err := r.reach(w.policy, w.sandbox)
	if err != nil || digest(t.plan.Fingerprint) != w.sandbox.Fingerprint {
		return errJobStopped
	}
	if workspace.CheckMounts(t.plan.Mounts, r.guardedDirs(t.policy)) != nil || t.confined && r.reconfine(t) != nil {
		return errJobStopped
	}
	release, err := r.useSandbox(ctx, t)
	if err != nil {
		return err
	}
	defer release()
	_, err = r.runInSandbox(ctx, t, shell.Call{Dir: "/", Env: t.jobEnvironment(), Timeout: jobCallTime, Stdout: io.Discard})
	for _, notice := range t.notices {
		r.logger.Info(t.printable(notice))
	}
	w.sandbox, w.ways = t.record, nil
	return err
}

// runForJob returns what a call prints. It never creates a sandbox.
func (r *Runtime) runForJob(ctx context.Context, t *target, call shell.Call) ([]byte, error) {
	output := boundedBuffer{limit: shell.MaxJobReply}
	call.Timeout, call.Stdout, call.Stderr = jobCallTime, &output, io.Discard
	outcome, err := r.shell.Run(ctx, t.shellSandbox(), call)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case outcome.TimedOut:
		return nil, errJobCallSlow
	}
	return output.data, err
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
