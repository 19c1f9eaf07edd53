package runtime

import (
	"context"
	"errors"
	"sync"

	"github.com/hermbox/hermbox/runtime/internal/store"
)

// held are the transient sandboxes that this process has used, each with the function
// that lets go of it.
type held struct {
	sync.Mutex
	release map[string]func()
}

// hold keeps a transient sandbox until the runtime is closed.
func (r *Runtime) hold(ctx context.Context, t *target) error {
	r.held.Lock()
	defer r.held.Unlock()
	id := t.record.ID
	if r.held.release[id] != nil {
		return nil
	}
	// A process that was killed may have left it running.
	if err := r.stopIfUnheld(ctx, t.policy, id); err != nil {
		return err
	}
	release, err := r.store.Hold(ctx, id)
	if err != nil {
		return err
	}
	if r.held.release == nil {
		r.held.release = map[string]func(){}
	}
	r.held.release[id] = release
	return nil
}

// letGo stops the transient sandboxes that no other process holds.
func (r *Runtime) letGo() (err error) {
	r.held.Lock()
	defer r.held.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), sweepPatience)
	defer cancel()
	p := r.policy.Load()
	for id, release := range r.held.release {
		release()
		err = errors.Join(err, r.stopIfUnheld(ctx, p, id))
	}
	clear(r.held.release)
	if err != nil {
		return p.report(err)
	}
	return nil
}

// stopIfUnheld leaves a sandbox with a running job to a later process, or to the sweep.
func (r *Runtime) stopIfUnheld(ctx context.Context, p *policy, id string) error {
	if _, known, err := r.store.Sandbox(id); !known {
		return err
	}
	unseize, free := r.store.Seize(id)
	if !free {
		return nil
	}
	defer unseize()
	return r.withSandbox(ctx, id, func(record store.Sandbox) error {
		if !record.Transient {
			return nil // it has work from before the setting
		}
		release, free := r.vacate(ctx, p, record)
		if !free {
			return nil
		}
		defer release()
		return r.retire(ctx, p, record, false)
	})
}
