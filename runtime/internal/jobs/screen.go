package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

const (
	// catchUpTimeout is how long a keeper may take to start, or to read what the job has printed.
	catchUpTimeout = 30 * time.Second
	// A screen has settled when nothing has been printed for quietTime.
	quietTime = 250 * time.Millisecond
	// lookInterval spaces out the looks at a screen that keeps changing.
	lookInterval = 20 * time.Millisecond
	// These are the defaults of [console.Wait].
	settleTimeout = 3 * time.Second
	untilTimeout  = 30 * time.Second
)

var errKeeperSlow = abi.Errorf(abi.Unreachable, "the job's screen was not brought up to date in %v", catchUpTimeout).
	WithHint("try again, or read its log")

func (w *Watch) checkTerminal() error {
	if w.job.Terminal == nil {
		return abi.Errorf(abi.Invalid, "%s has no terminal", w.job.ID).
			WithHint("read its log, or start another with `hermbox exec --background --tty`")
	}
	return nil
}

func (w *Watch) describe(ctx context.Context, command func(shell.Job) string) (shell.TerminalReport, error) {
	output, err := w.run(ctx, command(w.job.Process))
	if err != nil {
		return shell.TerminalReport{}, err
	}
	return shell.ParseTerminalReport(output)
}

// A viewer gets a job's screen from its keeper, and starts one if there is none.
type viewer struct {
	watch   *Watch
	secrets *secrets.Set
	longest int           // of the secrets
	conn    *net.UnixConn // nil until it is needed
	replies *json.Decoder

	// last is the latest reply, masked. ended says that it is the job's last screen.
	last  reply
	ended bool
}

func (w *Watch) newViewer() *viewer {
	known := w.secrets()
	return &viewer{watch: w, secrets: known, longest: known.Longest()}
}

// view returns a viewer that has seen all that the job has printed so far. It must be closed.
func (w *Watch) view(ctx context.Context) (*viewer, error) {
	if err := w.checkTerminal(); err != nil {
		return nil, err
	}
	if err := w.Poll(ctx); err != nil {
		return nil, err
	}
	v := w.newViewer()
	if err := v.catchUp(ctx); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (v *viewer) catchUp(ctx context.Context) (err error) {
	var report shell.TerminalReport
	if v.watch.active() {
		if report, err = v.watch.describe(ctx, shell.Job.Measure); err != nil {
			return err
		}
	}
	if err := v.ask(ctx, request{Read: report.Printed, Wait: catchUpTimeout}); err != nil {
		return err
	}
	if !v.ended && v.last.Read < report.Printed {
		return errKeeperSlow
	}
	return nil
}

func (v *viewer) close() {
	if v.conn != nil {
		v.conn.Close()
		v.conn = nil
	}
}

// ask updates the last reply.
func (v *viewer) ask(ctx context.Context, asked request) error {
	var starting <-chan error
	deadline := time.Now().Add(asked.Wait + catchUpTimeout)
	for backoff := (&backoff{2 * time.Millisecond}); v.conn != nil || v.watch.active(); {
		if v.exchange(ctx, asked) == nil {
			return nil
		}
		v.close()
		if err := v.watch.Poll(ctx); err != nil {
			return err
		}
		if starting == nil && v.watch.active() {
			starting = v.watch.keepers.start(v.watch.job.ID)
		}
		select {
		case err := <-starting:
			if starting = nil; err != nil {
				return err
			}
		default:
		}
		if time.Now().After(deadline) {
			return errKeeperSlow
		}
		if err := backoff.wait(ctx); err != nil {
			return err
		}
	}
	frame, err := v.watch.lastFrame(ctx)
	v.last, v.ended = reply{Frame: frame.Mask(v.secrets)}, true
	return err
}

func (v *viewer) exchange(ctx context.Context, asked request) error {
	if v.conn == nil {
		conn, err := unixsocket.Dial("unix", v.watch.sandboxes.Store.TerminalFiles(v.watch.job).Socket)
		if err != nil {
			return err
		}
		v.conn, v.replies, asked.Seen = conn, json.NewDecoder(conn), 0 // a new keeper counts afresh
	}
	asked.LongestSecret = v.longest
	conn := v.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(asked.Wait + catchUpTimeout)) // if it is closed, what follows says so
	if err := json.NewEncoder(conn).Encode(asked); err != nil {
		return err
	}
	var got reply
	if err := v.replies.Decode(&got); err != nil {
		return err
	}
	got.Frame = got.Frame.Mask(v.secrets)
	v.last = got
	return nil
}

// await returns the screen once it is as wait says, or the job has ended.
func (v *viewer) await(ctx context.Context, wait console.Wait) (_ console.Screen, err error) {
	done := true
	if wait.Until != "" {
		done, err = v.awaitText(ctx, wait.Until, time.Now().Add(cmp.Or(wait.Timeout, untilTimeout)))
		if done && wait.Settle {
			// A program that shows a clock never settles, and what was waited for has come.
			_, err = v.awaitQuiet(ctx, time.Now().Add(2*quietTime))
		}
	} else if wait.Settle {
		done, err = v.awaitQuiet(ctx, time.Now().Add(cmp.Or(wait.Timeout, settleTimeout)))
	}
	screen := v.last.Frame.Screen()
	screen.TimedOut = !done
	return screen, err
}

func (v *viewer) awaitText(ctx context.Context, text string, deadline time.Time) (found bool, _ error) {
	for !v.last.Frame.Shows(text) {
		if v.ended || time.Now().After(deadline) {
			return false, nil
		}
		time.Sleep(lookInterval)
		if err := v.ask(ctx, request{Seen: v.last.Version, Wait: time.Until(deadline)}); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (v *viewer) awaitQuiet(ctx context.Context, deadline time.Time) (settled bool, _ error) {
	for !v.ended && time.Now().Before(deadline) {
		seen := v.last.Version
		err := v.ask(ctx, request{Seen: seen, Wait: quietTime})
		if err == nil && v.last.Version == seen {
			err = v.catchUp(ctx) // it may be only the keeper that has been quiet
		}
		if err != nil || v.last.Version == seen {
			return err == nil, err
		}
		time.Sleep(lookInterval)
	}
	return v.ended, nil
}

// Screen returns what a person would see on the job's terminal.
func (w *Watch) Screen(ctx context.Context, wait console.Wait) (console.Screen, error) {
	v, err := w.view(ctx)
	if err != nil {
		return console.Screen{}, err
	}
	defer v.close()
	return v.await(ctx, wait)
}
