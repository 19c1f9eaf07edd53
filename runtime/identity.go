package runtime

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// digest names stored sandboxes, so neither it nor what goes into it can ever change.
func digest(values ...string) string {
	hash := sha256.New()
	for _, value := range values {
		fmt.Fprintf(hash, "%d:%s", len(value), value)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func (t *target) isolatesSessions() bool {
	return !t.record.Persistent && t.flags.SessionIsolatedWhenNonpersistent
}

// sandboxID returns the ID that a new sandbox gets.
func (t *target) sandboxID(salt, profile, session string) string {
	identity := []string{
		salt, strconv.Itoa(os.Getuid()), profile, t.name, t.plan.Place, t.plan.Identity,
		strconv.FormatBool(t.record.Persistent),
	}
	if t.confined {
		identity = append(identity, t.record.Workspace)
	}
	if t.isolatesSessions() {
		identity = append(identity, session)
	}
	return "hermbox-" + digest(identity...)
}

// findID returns the ID of the target's sandbox. One that was made before the profile moved,
// or through another address of its place, keeps the ID that it got then.
func (r *Runtime) findID(t *target) (string, error) {
	salt, err := r.salt()
	if err != nil {
		return "", err
	}
	id := t.sandboxID(salt, r.profile, t.session)
	for {
		stored, known, err := r.store.Sandbox(id)
		if err != nil || known && r.isOurs(stored) {
			return id, err
		}
		if !known {
			break
		}
		id = "hermbox-" + digest(id) // this is a copy, at a path that the original once had
	}
	for _, record := range r.similarSandboxes(t) {
		if r.isOurs(record) && record.IsAt(t.record.Place) {
			return record.ID, nil
		}
	}
	return id, nil
}

// similarSandboxes returns those that would be the target's but for their place or profile.
func (r *Runtime) similarSandboxes(t *target) []store.Sandbox {
	records, _ := r.store.AllSandboxes() // listing them names the fault
	return slices.DeleteFunc(records, func(record store.Sandbox) bool {
		switch {
		case record.Backend != t.name || record.Persistent != t.record.Persistent || record.Workspace != t.record.Workspace:
			return true
		case record.Identity == "": // as the first release wrote it
			return t.isolatesSessions() && !r.store.HasSession(record.ID, t.session)
		}
		return record.Identity != t.record.Identity
	})
}

// followAddress is for a located target that has no sandbox yet. It asks the backend whether
// the address is only a new way to a sandbox that the profile has.
func (r *Runtime) followAddress(ctx context.Context, t *target) error {
	finder, ok := t.backend.Backend.(backend.Finder)
	if !ok {
		return nil
	}
	if stored, _, err := r.store.Sandbox(t.record.ID); err != nil || stored.Life != "" {
		return err
	}
	for _, record := range r.similarSandboxes(t) {
		// A record that names no profile could be the original's, and only its own place can tell.
		if !r.isOurs(record) || record.Life == "" || record.Profile == "" {
			continue
		}
		sandbox := t.sandbox
		sandbox.ID, sandbox.Dir = record.ID, r.store.Dir(record.ID)
		found, err := finder.Has(ctx, sandbox)
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		if err := r.store.RemoveSandbox(t.record.ID); err != nil { // what a failed attempt has left
			return err
		}
		r.setID(t, record.ID)
		return r.withSandbox(ctx, record.ID, func(record store.Sandbox) error {
			record.OtherPlaces = append(record.OtherPlaces, t.record.Place)
			return r.store.SaveSandbox(record)
		})
	}
	return nil
}

func (r *Runtime) setID(t *target, id string) {
	t.record.ID, t.sandbox.ID, t.sandbox.Dir = id, id, r.store.Dir(id)
}

// whyNew says why a sandbox is about to be made, if the user may have expected an earlier one.
func (r *Runtime) whyNew(t *target) (notices []string) {
	for _, record := range r.similarSandboxes(t) {
		switch {
		case record.Life == "" || record.Stopped && !record.Persistent:
		case record.Foreign && record.Profile == "":
			notices = append(notices, "this is a new sandbox: "+record.ID+" was made when the profile had another path; "+
				"if it was moved and not copied, run `hermbox sessions purge "+t.record.ID+"`, move it back, "+
				"run `hermbox sessions list`, and move it again")
		case record.Foreign:
			notices = append(notices, "this is a new sandbox: the profile is a copy, and "+record.ID+
				" stays with the original in "+record.Profile)
		case record.Profile == "":
			notices = append(notices, "this is a new sandbox: "+record.ID+" keeps its files at another address of "+t.name+
				"; if both lead to one place, run `hermbox sessions purge "+t.record.ID+"`, and one command at the earlier address")
		default:
			notices = append(notices, "this is a new sandbox: "+record.ID+" keeps its files at another address of "+t.name)
		}
	}
	return notices
}
