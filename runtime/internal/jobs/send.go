package jobs

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

const ctrlC = "\x03"

// An Approver returns a refusal unless the keys may be typed, and otherwise what they leave unfinished.
type Approver func(context.Context, sandbox.Target, approval.Typing) (approval.Unfinished, error)

// Send types keys on the job's terminal, and returns its screen when wait says.
func (w *Watch) Send(
	ctx context.Context, keys console.Keys, approve Approver, wait console.Wait,
) (console.Screen, error) {
	v, err := w.view(ctx)
	if err != nil {
		return console.Screen{}, err
	}
	defer v.close()
	typed, err := v.last.Frame.Encode(keys)
	if err != nil {
		return console.Screen{}, err
	}
	before, err := v.typeIfApproved(ctx, typed, approve)
	if err != nil {
		return console.Screen{}, err
	}
	defer v.logKeys(context.WithoutCancel(ctx), typed, before)
	return v.await(ctx, wait)
}

// typeIfApproved returns the state of the terminal before the keys.
func (v *viewer) typeIfApproved(ctx context.Context, keys string, approve Approver) (shell.TerminalReport, error) {
	w := v.watch
	var none shell.TerminalReport
	t, err := w.targetForKeys()
	if err != nil {
		return none, err
	}
	if err := t.CheckNoSecret("the text", keys); err != nil {
		return none, err
	}
	// Two calls must not each pass with half of a command.
	unlock, err := statefile.Lock(ctx, w.sandboxes.Store.TerminalFiles(w.job).TypingLock)
	if err != nil {
		return none, err
	}
	defer unlock()
	if err := v.ask(ctx, request{}); err != nil {
		return none, err
	}
	if v.ended {
		return none, w.errEnded()
	}
	report, err := w.describe(ctx, shell.Job.Describe)
	if err != nil {
		return none, err
	}
	left, err := approve(ctx, t, approval.Typing{
		Earlier: v.last.Unfinished, Keys: keys, Terminal: terminalOf(w.job.Command, report),
	})
	if err != nil {
		return none, err
	}
	// If only some of the keys arrive, nobody knows what the line is.
	if err := v.setUnfinished(ctx, approval.Unknown()); err != nil {
		return none, err
	}
	if err := v.typeText(ctx, keys); errors.Is(err, errSlow) {
		return none, abi.Errorf(abi.LimitExceeded, "the job does not read what is typed, so some of the text is lost").
			WithHint("look at its screen")
	} else if err != nil {
		return none, err
	}
	return report, v.setUnfinished(ctx, left)
}

// typeText lets the screen settle after Ctrl-C, since a program loses keys that come while it handles that.
func (v *viewer) typeText(ctx context.Context, keys string) error {
	if end := strings.LastIndex(strings.TrimRight(keys, ctrlC), ctrlC) + 1; end > 0 {
		if err := v.watch.typeKeys(ctx, strings.NewReader(keys[:end]), callTimeout); err != nil {
			return err
		}
		if _, err := v.awaitQuiet(ctx, time.Now().Add(settleTimeout)); err != nil || v.ended {
			return err
		}
		keys = keys[end:]
	}
	return v.watch.typeKeys(ctx, strings.NewReader(keys), callTimeout)
}

func (w *Watch) errEnded() error {
	return abi.Errorf(abi.Invalid, "%s has ended, so nothing can be typed", w.job.ID).
		WithHint("its last screen and its log can still be read")
}

// targetForKeys returns the job's sandbox under today's policy, which may refuse its backend.
func (w *Watch) targetForKeys() (sandbox.Target, error) {
	if !w.active() {
		return sandbox.Target{}, w.errEnded()
	}
	choice, err := w.policy.Choose(config.Call{Backend: w.sandbox.Backend}, nil)
	if err != nil {
		return sandbox.Target{}, err
	}
	if t, err := w.sandboxes.Locate(choice, w.job.Session, nil); err == nil &&
		t.Record.ID == w.sandbox.ID && t.Record.Fingerprint == w.sandbox.Fingerprint {
		return t, nil
	}
	// It was started from another project or under other settings, so what it can reach is not known.
	if err := w.findRoutes(); err != nil {
		return sandbox.Target{}, err
	}
	t := w.routes[0]
	t.Session, t.Flags.SkipContainerGuards = w.job.Session, false
	return t, nil
}

func (v *viewer) setUnfinished(ctx context.Context, left approval.Unfinished) error {
	if err := v.watch.update(ctx, func(job *store.Job) { job.Terminal.MidLine = !left.IsEmpty() }); err != nil {
		return err
	}
	return v.ask(ctx, request{Unfinished: &left})
}

func (w *Watch) typeKeys(ctx context.Context, keys io.Reader, timeout time.Duration) error {
	return w.stream(ctx, shell.Call{Text: w.job.Process.Type(), Stdin: keys, Stdout: io.Discard, Timeout: timeout})
}

// terminalOf counts a process as in the foreground if an ancestor is, since that may relay keys to it.
func terminalOf(command string, report shell.TerminalReport) approval.Terminal {
	t := approval.Terminal{Command: command, Canonical: report.Canonical, Echo: report.Echo}
	byID := map[string]shell.Process{}
	for _, p := range report.Processes {
		byID[p.ID] = p
	}
	for _, p := range report.Processes {
		ancestor := p
		for depth := 0; !ancestor.Foreground && ancestor.ID != "" && depth < 64; depth++ {
			ancestor = byID[ancestor.Parent]
		}
		if ancestor.Foreground {
			t.Foreground = append(t.Foreground, p.Args)
		} else {
			t.Others = append(t.Others, p.Args)
		}
	}
	return t
}
