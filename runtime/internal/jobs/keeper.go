package jobs

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

const (
	// followTime bounds one read of the log, so that a connection that has gone silent is noticed.
	followTime = 45 * time.Second
	// longestQuery is how much of the end of a log is looked at again, for a query that still waits.
	longestQuery = 8
	screenFormat = 1
)

// A keeper reads a job's log into its screen, and answers the queries in it as a terminal would.
type keeper struct {
	// answers are to be typed. Those that find no room are dropped.
	answers chan []byte
	// retry ends the pause after a failure.
	retry chan struct{}

	mu       sync.Mutex
	emulator *terminal.Emulator
	// read is how much of the log the screen shows. The queries before answered have been answered.
	read, answered int64
	// version counts the changes, and changed is closed at each.
	version uint64
	changed chan struct{}
	// unfinished is kept only here, since it may be the start of a password.
	unfinished approval.Unfinished
}

func newKeeper(t store.Terminal) *keeper {
	k := &keeper{
		answers: make(chan []byte, 16), retry: make(chan struct{}, 1), version: 1, changed: make(chan struct{}),
		emulator: terminal.NewEmulator(terminal.Fit(console.Size{Rows: t.Rows, Columns: t.Columns})),
	}
	if t.MidLine {
		k.unfinished = approval.Unknown()
	}
	return k
}

// Keep keeps the screen of a job on a terminal until the job ends. It returns at once if another does.
// It does not keep the sandbox from being stopped, which ends the job and then waits for the keeper.
func (m Manager) Keep(ctx context.Context, p *policy.Policy, id string) error {
	w, err := m.Find(p, id)
	if err != nil {
		return err
	}
	if err := w.checkTerminal(); err != nil {
		return err
	}
	w.mayRestart = false
	files := w.sandboxes.Store.TerminalFiles(w.job)
	tryOnce, cancel := context.WithCancel(ctx)
	cancel()
	unlock, err := statefile.Lock(tryOnce, files.KeeperLock)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(files.LastScreen); err == nil {
		return nil
	}

	k := newKeeper(*w.job.Terminal)
	defer k.emulator.Close()
	if w.job.Terminal.Kept {
		report, err := w.describe(ctx, shell.Job.Measure)
		if err != nil {
			return err
		}
		k.answered = report.Printed - longestQuery
	}
	if err := w.update(ctx, func(job *store.Job) { job.Terminal.Kept = true }); err != nil {
		return err
	}
	listener, err := listen(files.Socket)
	if err != nil {
		return err
	}
	defer os.Remove(files.Socket)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	typist := *w
	helpers.Go(func() { k.serve(ctx, listener) })
	helpers.Go(func() { k.typeAnswers(ctx, &typist) })
	if err := k.follow(ctx, w); err != nil {
		return err
	}
	_, err = k.saveLast(w)
	return err
}

// follow reads the log to the job's end. It outlasts a broken connection.
func (k *keeper) follow(ctx context.Context, w *Watch) error {
	for pause := time.Duration(0); ; {
		before := k.position()
		done, err := k.readPiece(ctx, w)
		switch {
		case done || ctx.Err() != nil || errors.Is(err, store.ErrNoJob) || errors.Is(err, errStopped):
			return err
		case err != nil:
			w.policy.Debug("reading the output of " + w.job.ID + ": " + err.Error())
			pause = min(2*pause+100*time.Millisecond, time.Minute)
		case k.position() == before:
			pause = 10 * time.Millisecond
		default:
			pause = 0
		}
		select {
		case <-ctx.Done():
		case <-k.retry:
		case <-time.After(pause):
		}
	}
}

// readPiece reads some of the log, and reports whether the job had ended and there was no more.
func (k *keeper) readPiece(ctx context.Context, w *Watch) (done bool, _ error) {
	if err := w.refresh(); err != nil {
		return false, err
	}
	if err := w.Poll(ctx); err != nil {
		return false, err
	}
	atMost, before := followTime, k.position()
	if !w.active() {
		atMost = 0
	}
	err := w.stream(ctx, shell.Call{
		Text: w.job.Process.Follow(before, atMost), Timeout: callTimeout, Stdout: &pieceWriter{keeper: k},
	})
	if errors.Is(err, errGone) {
		return true, nil
	}
	return err == nil && !w.active() && k.position() == before, err
}

func (k *keeper) position() int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.read
}

// A pieceWriter takes the output of [shell.Job.Follow].
type pieceWriter struct {
	keeper *keeper
	line   []byte // the first, until it is whole
	begun  bool
	offset int64
}

func (p *pieceWriter) Write(data []byte) (int, error) {
	output := data
	if !p.begun {
		var line []byte
		line, output, p.begun = bytes.Cut(data, []byte("\n"))
		p.line = append(p.line, line...)
		var err error
		if p.offset, err = strconv.ParseInt(string(p.line), 10, 62); err != nil {
			return 0, abi.Errorf(abi.Internal, "the sandbox's report on the job makes no sense: %.80q", p.line)
		}
	}
	if len(output) > 0 {
		p.keeper.feed(p.offset, output)
		p.offset += int64(len(output))
	}
	return len(data), nil
}

// feed takes the output at an offset of the log.
func (k *keeper) feed(offset int64, output []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := min(max(k.answered-offset, 0), int64(len(output)))
	if old > 0 {
		k.emulator.Feed(output[:old])
	}
	if answers := k.emulator.Feed(output[old:]); len(answers) > 0 {
		select {
		case k.answers <- answers:
		default:
		}
	}
	k.read = offset + int64(len(output))
	k.announce()
}

// announce wakes those who wait for a change. The caller holds the lock.
func (k *keeper) announce() {
	k.version++
	close(k.changed)
	k.changed = make(chan struct{})
}

func (k *keeper) typeAnswers(ctx context.Context, w *Watch) {
	for {
		select {
		case <-ctx.Done():
			return
		case answers := <-k.answers:
			if w.refresh() == nil && w.active() {
				_ = w.typeKeys(ctx, bytes.NewReader(answers), callTimeout) // a terminal's answer may be lost too
			}
		}
	}
}

// saveLast stores the screen of a job that has ended.
func (k *keeper) saveLast(w *Watch) (terminal.Frame, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	known := w.secrets()
	frame := k.emulator.Frame(known.Longest()).Mask(known)
	frame.Above = nil
	return frame, statefile.Save(w.sandboxes.Store.TerminalFiles(w.job).LastScreen, screenFormat, frame)
}

// lastFrame returns the screen of a job that has ended, once its keeper has left it, or else from the log.
func (w *Watch) lastFrame(ctx context.Context) (terminal.Frame, error) {
	files := w.sandboxes.Store.TerminalFiles(w.job)
	if conn, err := unixsocket.Dial("unix", files.Socket); err == nil {
		conn.Close() // which has ended any pause of the keeper's
	}
	waiting, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if unlock, err := statefile.Lock(waiting, files.KeeperLock); err == nil {
		defer unlock()
	}
	frame, err := statefile.Load[terminal.Frame](files.LastScreen, screenFormat)
	if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
		return frame, err
	}
	k := newKeeper(*w.job.Terminal)
	defer k.emulator.Close()
	for range piecesKept + 1 {
		if done, err := k.readPiece(ctx, w); err != nil {
			return frame, err
		} else if done {
			break
		}
	}
	return k.saveLast(w)
}
