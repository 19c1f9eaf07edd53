package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/internal/overview"
)

// A HeldChange is a change that a jail took back because it would have run outside.
type HeldChange = overview.HeldChange

// HeldChanges lists what the user's jails have taken back, in every workspace, oldest first.
func (r *Runtime) HeldChanges() []HeldChange { return overview.HeldChanges(r.policies.CurrentOrLast()) }

// HeldChange returns one held change with its content.
func (r *Runtime) HeldChange(id string) (HeldChange, error) {
	p := r.policies.CurrentOrLast()
	held, err := overview.HeldStore(p).Get(id)
	return overview.MaskHeld(p, held), err
}

// RestoreHeld applies a held change, which jails then trust. It is for a person who has read the
// change: never offer it to a model. If the file has been edited since, that version is held in
// turn, and replaced is its id.
func (r *Runtime) RestoreHeld(ctx context.Context, id string) (replaced string, _ error) {
	return overview.HeldStore(r.policies.CurrentOrLast()).Restore(ctx, id)
}

// DropHeld deletes a held change.
func (r *Runtime) DropHeld(id string) error {
	return overview.HeldStore(r.policies.CurrentOrLast()).Drop(id)
}
