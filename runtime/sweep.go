package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

const (
	// sweepPatience bounds a sweep, which [Runtime.Close] waits for.
	sweepPatience = 30 * time.Second
	// recordLifetime is how long sessions outlast a sandbox that was not persistent.
	recordLifetime = 7 * 24 * time.Hour
)

// startSweeping has idle sandboxes stopped: now, which is all that a short-lived process
// can do, and from then on until the runtime is closed.
func (r *Runtime) startSweeping() {
	r.sweeping.Do(func() {
		r.running.Go(func() {
			for {
				interval := time.Minute
				if p, err := r.current(); err == nil && p.lifetime() > 0 {
					interval = min(interval, p.lifetime()/2)
					if r.store.ClaimSweep(interval) {
						r.sweep(p)
					}
				}
				select {
				case <-r.closing.Done():
					return
				case <-time.After(interval):
				}
			}
		})
	})
}

const keyLifetime = "terminal.lifetime_seconds"

func (p *policy) lifetime() time.Duration { return p.config.Duration(keyLifetime) }

// hasLainIdle reports whether a sandbox is due to be stopped. A shorter lifetime that was given
// to this process alone holds only for the sandboxes that it has used.
func (r *Runtime) hasLainIdle(p *policy, id string, idle time.Duration) bool {
	if p.lifetime() == 0 || idle <= p.lifetime() {
		return false
	}
	if _, used := r.used.Load(id); used {
		return true
	}
	standing := p.config.Standing(keyLifetime).Duration(keyLifetime)
	return standing > 0 && idle > standing
}

func (r *Runtime) sweep(p *policy) {
	ctx, cancel := context.WithTimeout(context.Background(), sweepPatience)
	defer cancel()
	records, err := r.store.Sandboxes()
	for _, record := range records {
		idle := r.idleTime(record.ID)
		expired := !record.Persistent && idle > recordLifetime
		if (!record.Stopped || expired) && r.hasLainIdle(p, record.ID, idle) && !r.store.Locked(record.ID) {
			err = errors.Join(err, r.withSandbox(ctx, record.ID, func(record store.Sandbox) error {
				return r.stopIfIdle(ctx, p, record)
			}))
		}
	}
	if err != nil {
		// The sandbox stays listed, and the next sweep tries again.
		r.logger.Debug(p.printable("stopping idle sandboxes: " + err.Error()))
	}
}

func (r *Runtime) stopIfIdle(ctx context.Context, p *policy, record store.Sandbox) error {
	release, free := r.vacate(ctx, p, record)
	if !free {
		return nil
	}
	defer release()
	switch {
	case !r.hasLainIdle(p, record.ID, r.idleTime(record.ID)):
		return nil
	case record.Stopped:
		return r.store.RemoveSandbox(record.ID)
	}
	_, temp := privateDirs(backend.Sandbox{Dir: r.store.Dir(record.ID)})
	files, _ := os.ReadDir(temp) // only a confined sandbox has one
	record.TempCleared = len(files) > 0
	return r.retire(ctx, p, record, false)
}

// SandboxInfo describes a sandbox that hermbox has made.
type SandboxInfo struct {
	ID         string `json:"id"`
	Backend    string `json:"backend"`
	Workspace  string `json:"workspace,omitempty"`
	Persistent bool   `json:"persistent"`
	// State is "running", "stopped", or "incomplete" while it is being created or if that failed.
	State    string    `json:"state"`
	LastUsed time.Time `json:"last_used"`
}

// Sandboxes lists the profile's sandboxes as they are recorded. It asks no backend.
func (r *Runtime) Sandboxes() ([]SandboxInfo, error) {
	records, err := r.store.Sandboxes()
	all := []SandboxInfo{}
	for _, record := range records {
		info := SandboxInfo{
			ID: record.ID, Backend: record.Backend, Workspace: record.Workspace, Persistent: record.Persistent,
			State: "incomplete", LastUsed: r.store.LastUsed(record.ID).UTC(),
		}
		if record.Ready {
			info.State = "running"
		} else if record.Stopped {
			info.State = "stopped"
		}
		all = append(all, info)
	}
	return all, err
}

// RemoveSandbox destroys a sandbox with its sessions, its jobs and its files, persistent
// or not. With forget, its record goes even if the backend cannot be reached; the error
// is still returned.
func (r *Runtime) RemoveSandbox(ctx context.Context, id string, forget bool) error {
	ctx, p, end, err := r.beginWithPolicy(ctx)
	if err != nil {
		return err
	}
	defer end()
	if _, ok, err := r.store.Sandbox(filepath.Base(id)); err != nil || !ok || id != filepath.Base(id) {
		return cmp.Or(err, error(abi.Errorf(abi.Invalid, "there is no sandbox %q", id).WithHint("`hermbox sessions list` shows them")))
	}
	err = r.withSandbox(ctx, id, func(record store.Sandbox) error {
		err := r.retire(ctx, p, record, true)
		if err == nil || forget {
			err = errors.Join(err, r.store.RemoveSandbox(id))
		}
		return err
	})
	if err != nil {
		return p.report(err)
	}
	return nil
}
