package sandbox

import (
	"context"
	"fmt"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// CheckForwards refuses a backend that cannot forward ports, before a sandbox is made for nothing.
func (t Target) CheckForwards() error {
	_, isForwarder := t.Backend.Backend.(backend.Forwarder)
	switch {
	case isForwarder && (t.Backend.Origin == backend.Native || t.Location == Jail):
		return nil
	case t.Location == Unconfined:
		return fmt.Errorf("%s: %w", t.Name, backend.ErrSharedLoopback)
	}
	return abi.Errorf(abi.Unsupported, "the backend %s cannot forward ports", t.Name).
		WithHint("use its service's own way to reach a port, or run the server on jail, docker or ssh")
}

// OpenLoopback is for a target that has passed [Target.CheckForwards]. If the sandbox has vanished,
// it is created again, once.
func (l *Lease) OpenLoopback(ctx context.Context) (backend.Loopback, error) {
	loopback, err := l.target.openLoopback(ctx)
	if !IsGone(err) {
		return loopback, err
	}
	if err := l.create(ctx, l.target.Record.Generation); err != nil {
		return nil, err
	}
	return l.target.openLoopback(ctx)
}

// ReopenLoopback reaches the sandbox as it is recorded now. It starts none, since a page that
// keeps reconnecting must not undo a stop or a purge.
func (l *Lease) ReopenLoopback(ctx context.Context) (backend.Loopback, error) {
	stopped := abi.Errorf(abi.Unreachable, "the sandbox has stopped").
		WithHint("start the server again with `hermbox exec --background`")
	ready, err := l.attach()
	if err != nil {
		return nil, err
	}
	if !ready {
		return nil, stopped
	}
	// After a purge the lock is on a file that is gone.
	release, err := l.manager.Store.LockUse(ctx, l.target.Record.ID)
	if err != nil {
		return nil, err
	}
	l.release()
	l.release = release
	loopback, err := l.target.openLoopback(ctx)
	if IsGone(err) {
		return nil, stopped
	}
	return loopback, err
}

func (t Target) openLoopback(ctx context.Context) (backend.Loopback, error) {
	loopback, err := t.Backend.Backend.(backend.Forwarder).OpenLoopback(ctx, t.Spec)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return loopback, nil
}
