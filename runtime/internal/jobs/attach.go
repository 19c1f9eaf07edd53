package jobs

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

const (
	attachTimeout = 365 * 24 * time.Hour
	// Past floodSize bytes from one frame to the next, frames are lookInterval apart.
	floodSize = 4 << 10
)

// Attach shows the job's screen on a person's terminal, and types that person's keys, which are neither
// checked nor logged. It returns when the keys end or the job does.
func (w *Watch) Attach(ctx context.Context, person console.Terminal) error {
	v, err := w.view(ctx)
	if err != nil {
		return err
	}
	defer v.close()
	if _, err := w.targetForKeys(); err != nil {
		return err
	}
	if err := w.resize(ctx, person.Size); err != nil {
		return err
	}
	w.log("", "a person attached to ")

	var helpers sync.WaitGroup
	attached, detach := context.WithCancelCause(ctx)
	keys := &lineWatcher{keys: person.Keys}
	typist, resizer := *w, *w
	helpers.Go(func() { detach(typist.typeKeys(attached, keys, attachTimeout)) })
	helpers.Go(func() { resizer.followSize(attached, person.Resized) })
	err = v.show(attached, person.Screen)
	detach(err)
	helpers.Wait()

	if err := context.Cause(attached); !errors.Is(err, context.Canceled) && !v.ended {
		return err
	}
	if v.ended || !keys.typed.Load() {
		return ctx.Err()
	}
	left := approval.Unfinished{}
	if keys.midLine.Load() {
		left = approval.Unknown()
	}
	return errors.Join(ctx.Err(), v.setUnfinished(context.WithoutCancel(ctx), left))
}

// show draws each new frame, until the job ends.
func (v *viewer) show(ctx context.Context, screen io.Writer) error {
	display := terminal.Display{To: screen}
	defer display.Close()
	for asked := (request{}); ; asked = (request{Seen: v.last.Version, Wait: followTime}) {
		before := v.last.Read
		if err := v.ask(ctx, asked); err != nil || v.ended {
			return err
		}
		if err := display.Draw(v.last.Frame); err != nil {
			return err
		}
		if v.last.Read-before > floodSize {
			time.Sleep(lookInterval)
		}
	}
}

func (w *Watch) followSize(ctx context.Context, sizes <-chan console.Size) {
	for {
		select {
		case <-ctx.Done():
			return
		case size := <-sizes:
			_ = w.resize(ctx, size) // the job goes on at the old size
		}
	}
}

// resize changes the screen's size, and then the terminal's, upon which the program draws itself again.
func (w *Watch) resize(ctx context.Context, size console.Size) error {
	size = terminal.Fit(size)
	err := w.update(ctx, func(job *store.Job) { job.Terminal.Rows, job.Terminal.Columns = size.Rows, size.Columns })
	if err != nil {
		return err
	}
	v := w.newViewer()
	defer v.close()
	if err := v.ask(ctx, request{Size: &size}); err != nil {
		return err
	}
	_, err = w.run(ctx, w.job.Process.Resize(size))
	return err
}

// A lineWatcher notes whether a person's keys stop in the middle of a line, and nothing else about them.
type lineWatcher struct {
	keys           io.Reader
	typed, midLine atomic.Bool
}

func (l *lineWatcher) Read(p []byte) (int, error) {
	n, err := l.keys.Read(p)
	if n > 0 {
		l.typed.Store(true)
		l.midLine.Store(!strings.ContainsAny(string(p[n-1:n]), "\r\n"+ctrlC))
	}
	return n, err
}
