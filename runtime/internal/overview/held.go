package overview

import (
	"fmt"
	"time"

	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// A HeldChange is a change that a jail took back because it would have run outside: a git hook, a
// git setting, or a setting of an agent or editor. Secrets in it are masked.
type HeldChange struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Path string    `json:"path"`
	// Kind is "file", "link", "git-settings" or "removal".
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
	// Keys are the git settings that were changed or removed.
	Keys       []string `json:"keys,omitempty"`
	Executable bool     `json:"executable,omitempty"`
	// Content is the file's, the link's target, or the new git settings. A list leaves it out.
	Content string `json:"content,omitempty"`
	// Masked is set if a part of Content is hidden as a secret.
	Masked bool `json:"masked,omitempty"`
}

// HeldStore returns the store that all of the profile's jails share.
func HeldStore(p *policy.Policy) protect.Store { return protect.Store(sandbox.HeldDir(p.Dirs)) }

// HeldChanges lists the store, oldest first.
func HeldChanges(p *policy.Policy) []HeldChange {
	all, unreadable := HeldStore(p).List()
	for _, err := range unreadable {
		p.Warn(fmt.Sprint("a held change is left out: ", err))
	}
	changes := make([]HeldChange, len(all))
	for i, held := range all {
		changes[i] = MaskHeld(p, held)
	}
	return changes
}

// MaskHeld returns a held change as it may be shown.
func MaskHeld(p *policy.Policy, held protect.Held) HeldChange {
	change := HeldChange{
		ID: held.ID, Time: held.Time, Path: p.MaskForStorage(held.Path), Kind: held.Kind, Reason: held.Why,
		Executable: held.Kind == protect.HeldFile && held.Mode&0o111 != 0,
		Content:    credential.MaskShapes(p.Secrets.Mask(string(held.Content)), secrets.Mask),
	}
	change.Masked = change.Content != string(held.Content)
	for _, key := range held.Keys {
		change.Keys = append(change.Keys, p.MaskForStorage(key))
	}
	return change
}
