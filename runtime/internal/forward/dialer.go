package forward

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// dialTimeout bounds the wait for a server whose queue is full, or for a sandbox that does not answer.
const dialTimeout = 30 * time.Second

// A dialer connects to a sandbox's ports, across restarts of the sandbox.
type dialer struct {
	reopen func(context.Context) (backend.Loopback, error)

	mu      sync.Mutex
	current backend.Loopback // nil once it has ended
	closed  bool
}

func (d *dialer) dial(ctx context.Context, port uint16) (backend.Stream, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout,
		abi.Errorf(abi.Unreachable, "the sandbox's port %d took no connection within %v", port, dialTimeout).
			WithHint("check that its server is not stuck"))
	defer cancel()
	loopback, err := d.loopback(ctx, nil)
	if err != nil {
		return nil, err
	}
	stream, err := dialEither(ctx, loopback, port)
	if !isGone(err) {
		return stream, err
	}
	if loopback, err = d.loopback(ctx, loopback); err != nil {
		return nil, err
	}
	return dialEither(ctx, loopback, port)
}

// loopback returns the current one, unless that is the one that has ended.
func (d *dialer) loopback(ctx context.Context, ended backend.Loopback) (_ backend.Loopback, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, net.ErrClosed
	}
	if ended != nil && d.current == ended {
		d.current.Close()
		d.current = nil
	}
	if d.current == nil {
		d.current, err = d.reopen(ctx)
	}
	return d.current, err
}

func (d *dialer) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	if d.current != nil {
		d.current.Close()
	}
}

// dialEither tries both families, since a server that is told "localhost" may listen on either.
func dialEither(ctx context.Context, loopback backend.Loopback, port uint16) (backend.Stream, error) {
	stream, err := loopback.Dial(ctx, netip.AddrPortFrom(ipv4Loopback, port))
	if !errors.Is(err, backend.ErrNothingListens) {
		return stream, err
	}
	stream, err = loopback.Dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), port))
	if err == nil || isGone(err) || ctx.Err() != nil {
		return stream, err
	}
	// The sandbox may have no IPv6, so this error says less than the first.
	return nil, abi.Errorf(abi.Unreachable, "nothing listens on the sandbox's port %d", port).
		WithHint("start the server with `hermbox exec --background`, in the same project and on the same backend")
}

func isGone(err error) bool { return err != nil && abi.AsError(err).Kind == abi.SandboxGone }
