package sandbox

import (
	"context"
	goruntime "runtime"

	"github.com/hermbox/hermbox/runtime/backend"
)

// A beginning is a call of [backend.Supervised.Begin] that is under way. That mostly waits for other
// processes, and meanwhile this one can join the network and build the command's environment.
type beginning struct {
	generation string // of the sandbox
	cancel     context.CancelFunc
	taken      bool

	// end and err are Begin's, once done is closed.
	done chan struct{}
	end  func() []string
	err  error
}

// beginEarly returns nil for any target but a jail.
func (t Target) beginEarly(ctx context.Context) *beginning {
	supervised, ok := t.Backend.Backend.(backend.Supervised)
	if !ok || t.Location != Jail {
		return nil
	}
	b := &beginning{generation: t.Record.Generation, done: make(chan struct{})}
	ctx, b.cancel = context.WithCancel(ctx)
	go func() {
		defer close(b.done)
		b.end, b.err = supervised.Begin(ctx, t.Spec)
	}()
	goruntime.Gosched() // so that the request is sent now, and not when another thread has woken
	return b
}

// isFor reports whether a shell on that target can take it.
func (b *beginning) isFor(t Target) bool {
	return b != nil && !b.taken && b.generation == t.Record.Generation
}

// take stands in for Begin, once.
func (b *beginning) take(ctx context.Context) (end func() []string, _ error) {
	b.taken = true
	defer context.AfterFunc(ctx, b.cancel)()
	<-b.done
	return b.end, b.err
}

// close ends a command that no shell took, and returns its notices.
func (b *beginning) close() []string {
	if b == nil {
		return nil
	}
	b.cancel()
	if b.taken {
		return nil
	}
	<-b.done
	if b.err != nil {
		return nil
	}
	return b.end()
}
