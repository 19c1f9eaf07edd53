package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime"
)

// maxRuntimeAge bounds how long a connection outlasts a change that no file of hermbox's shows, such as one
// to DNS, ssh-agent or a kubeconfig.
const maxRuntimeAge = 5 * time.Minute

// A keptRuntime is the runtime of exec. In a resident process it lasts from one run to the next.
type keptRuntime struct {
	rt     *runtime.Runtime
	launch launch
	opened time.Time
	config *config.Config // as it was when rt was opened
	// warned is set if rt has logged a warning. It logs each only once, and every run must show it.
	warned atomic.Bool
	// ranWell is set if the latest run's command ran to its end, with whatever status.
	ranWell bool
}

// runResident runs one command line of exec in a resident process.
func (k *keptRuntime) runResident(ctx context.Context, args []string, keys io.Reader) (status int, stay bool) {
	keyboard, k.ranWell = keys, false
	status = runApp(ctx, appWith(execCommand(k)), args)
	if stay = k.ranWell && !k.warned.Load() && !k.rt.HoldsTransient(); !stay {
		k.close()
	}
	return status, stay
}

// open returns the runtime of the last run, unless a new one could differ from it.
func (k *keptRuntime) open(c *cli.Context) (_ *runtime.Runtime, err error) {
	asked := launchOf(c)
	if k.serves(asked) {
		k.rt.SetEnviron(os.Environ())
		return k.rt, nil
	}
	k.close()
	k.warned.Store(false)
	if k.rt, err = asked.open(warningWatch{newLogHandler(asked.debug), &k.warned}); err != nil {
		return nil, err
	}
	k.launch, k.opened = asked, time.Now()
	k.config, err = k.rt.Config()
	return k.rt, err
}

func (k *keptRuntime) serves(asked launch) bool {
	return k.rt != nil && asked.equal(k.launch) && time.Since(k.opened) < maxRuntimeAge &&
		!k.warned.Load() && !k.config.Stale()
}

func (k *keptRuntime) close() {
	if k.rt != nil {
		k.rt.Close()
		k.rt = nil
	}
}

func (l launch) equal(other launch) bool {
	return l.dir == other.dir && l.profile == other.profile && l.debug == other.debug &&
		slices.Equal(l.overlay, other.overlay)
}

// A warningWatch notes that a warning has passed through it.
type warningWatch struct {
	slog.Handler
	warned *atomic.Bool
}

func (w warningWatch) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		w.warned.Store(true)
	}
	return w.Handler.Handle(ctx, record)
}
