package runtime

import (
	"context"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/policy"
)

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
	records, err := r.sandboxes.Store.Sandboxes()
	all := []SandboxInfo{}
	for _, record := range records {
		info := SandboxInfo{
			ID: record.ID, Backend: record.Backend, Workspace: record.Workspace, Persistent: record.Persistent,
			State: "incomplete", LastUsed: r.sandboxes.Store.LastUsed(record.ID).UTC(),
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

// HoldsTransient reports whether the runtime has something that is meant to end with its process:
// a sandbox for [Runtime.Close] to stop, or a person's no to a host.
func (r *Runtime) HoldsTransient() bool {
	return r.sandboxes.HoldsTransient() || r.consent.HoldsRefusal()
}

// RemoveSandbox destroys a sandbox with its sessions, its jobs and its files, persistent
// or not. With forget, its record goes even if the backend cannot be reached; the error
// is still returned.
func (r *Runtime) RemoveSandbox(ctx context.Context, id string, forget bool) error {
	return r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		defer r.changes.NoteStop(ctx, p)
		return r.sandboxes.Remove(ctx, p, id, forget)
	})
}

// StopSandbox stops a persistent sandbox in which nothing runs, as if it had lain idle. Its files
// and sessions stay. Any other sandbox is left as it is, since stopping that would lose work.
func (r *Runtime) StopSandbox(ctx context.Context, id string) error {
	return r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		return r.sandboxes.StopIfUnused(ctx, p, id)
	})
}

// LoseSandbox has the backend destroy a sandbox without the runtime's knowing, to test the backend.
func (r *Runtime) LoseSandbox(ctx context.Context, id string) error {
	return r.call(ctx, func(ctx context.Context, p *policy.Policy) error { return r.sandboxes.Lose(ctx, p, id) })
}
