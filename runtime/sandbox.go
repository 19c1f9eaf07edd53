package runtime

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/hermbox/hermbox/runtime/internal/store"
)

// ensureSandbox creates the target's sandbox unless that has been done, by this
// process or another. gone is the state of a sandbox that proved to have vanished.
func (r *Runtime) ensureSandbox(ctx context.Context, t *target, gone *store.Sandbox) error {
	ready := func() (bool, error) {
		record, ok, err := r.store.Sandbox(t.record.ID)
		if ok {
			t.record, t.sandbox.State = record, record.State
		}
		return ok && record.Ready && (gone == nil || record != *gone), err
	}
	done, err := ready()
	if err == nil && !done {
		err = r.withSandboxLock(ctx, t.record.ID, func() error {
			if done, err := ready(); done || err != nil {
				return err
			}
			return r.createSandbox(ctx, t)
		})
	}
	if err != nil || !t.confined {
		return err
	}
	home, temp := privateDirs(t.sandbox)
	return errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(temp, 0o700))
}

func (r *Runtime) createSandbox(ctx context.Context, t *target) error {
	t.record.Ready = false
	if err := r.store.SaveSandbox(t.record); err != nil {
		return err
	}
	created, err := t.backend.Create(ctx, t.sandbox)
	if err != nil {
		// Part of it may exist. If this fails too, the record remains for a later try.
		_ = t.backend.Cleanup(context.WithoutCancel(ctx), t.sandbox)
		return err
	}
	t.record.Ready, t.record.State, t.record.Home = true, created.State, created.Home
	t.record.Life, t.sandbox.State = rand.Text(), created.State
	t.notices = append(t.notices, created.Notices...)
	return r.store.SaveSandbox(t.record)
}

// releaseSandbox stops or destroys a sandbox in which no session is left.
func (r *Runtime) releaseSandbox(ctx context.Context, p *policy, record store.Sandbox) error {
	return r.withSandboxLock(ctx, record.ID, func() error {
		if sessions, err := r.store.Sessions(record.ID); err != nil || len(sessions) > 0 {
			return err
		}
		entry, err := p.backends.Lookup(record.Backend)
		if err != nil {
			return err
		}
		sandbox, err := r.sandboxOf(p, entry.Manifest(), record)
		if err != nil {
			return err
		}
		if err := entry.Cleanup(ctx, sandbox); err != nil {
			return fmt.Errorf("cleaning up the sandbox %s: %w", record.ID, err)
		}
		if !record.Persistent {
			return r.store.RemoveSandbox(record.ID)
		}
		_, temp := privateDirs(sandbox)
		record.Ready = false
		return errors.Join(store.RemoveAll(temp), r.store.SaveSandbox(record))
	})
}

func (r *Runtime) withSandboxLock(ctx context.Context, id string, f func() error) error {
	unlock, err := r.store.LockSandbox(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return f()
}
