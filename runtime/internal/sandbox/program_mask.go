package sandbox

import (
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A maskedConsole masks secrets in all that a program writes.
type maskedConsole struct {
	console console.Console
	outputs []*maskedOutput
}

func maskConsole(known *secrets.Set, c console.Console) *maskedConsole {
	m := &maskedConsole{console: c}
	mask := func(to io.Writer, isScreen bool) io.Writer {
		if to == nil {
			return nil
		}
		o := &maskedOutput{masker: known.Writer(to), end: tail.New(OutputTail), isScreen: isScreen}
		m.outputs = append(m.outputs, o)
		return o
	}
	if m.console.Stdout = mask(c.Stdout, false); shell.SameWriter(c.Stdout, c.Stderr) {
		m.console.Stderr = m.console.Stdout
	} else {
		m.console.Stderr = mask(c.Stderr, false)
	}
	if c.Terminal != nil {
		terminal := *c.Terminal
		terminal.Screen = mask(terminal.Screen, true)
		m.console.Terminal = &terminal
	}
	return m
}

// finish writes what is held back, and returns the end of the output. After it, the caller's writers are
// left alone. If the program was hung up, a write may be stuck, and is not waited for.
func (m *maskedConsole) finish(hungUp bool) (lastMessages string, masked bool) {
	for _, o := range m.outputs {
		o.closed.Store(true)
		lastMessages += strings.ReplaceAll(o.end.String(), "\r", "") + "\n"
		if !hungUp {
			o.mu.Lock()
		} else if !o.mu.TryLock() {
			continue
		}
		o.masker.Close() // a write that failed has been reported
		masked = masked || o.masker.Masked()
		o.mu.Unlock()
	}
	return lastMessages, masked
}

// A pipe's masker holds back what could begin a secret until it knows. A screen's cannot, or a person would
// not see the key that they typed.
const (
	// echoSize is the most that is shown at once. No secret fits in it.
	echoSize = 7
	// holdTimeout is how long the end of a larger piece waits for the rest of a secret.
	holdTimeout = 50 * time.Millisecond
)

type maskedOutput struct {
	isScreen bool
	closed   atomic.Bool
	end      *tail.Buffer

	mu      sync.Mutex
	masker  *secrets.Masker
	release *time.Timer // runs while a screen may be holding something back
}

func (o *maskedOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed.Load() {
		return 0, os.ErrClosed
	}
	_, _ = o.end.Write(p) // it never fails
	n, err := o.masker.Write(p)
	if !o.isScreen || err != nil {
		return n, err
	}
	switch {
	case len(p) > echoSize && o.release == nil:
		o.release = time.AfterFunc(holdTimeout, o.flush)
	case len(p) > echoSize:
		o.release.Reset(holdTimeout)
	case o.release == nil:
		err = o.masker.Close()
	}
	return n, err
}

func (o *maskedOutput) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.release = nil
	if !o.closed.Load() {
		o.masker.Close() // the next write reports an error
	}
}
