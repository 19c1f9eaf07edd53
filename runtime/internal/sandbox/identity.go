package sandbox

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

// sandboxID returns the ID that a new sandbox gets.
func (t Target) sandboxID(salt, profile, session string) string {
	identity := []string{
		salt, strconv.Itoa(os.Getuid()), profile, t.Name, t.Plan.Place, t.Plan.Identity,
		strconv.FormatBool(t.Record.Persistent),
	}
	if t.Location == Jail {
		identity = append(identity, t.Record.Workspace)
	}
	if t.isolatesSessions() {
		identity = append(identity, session)
	}
	return "hermbox-" + digest(identity...)
}

// findID returns the ID of the target's sandbox. One that was made before the profile moved,
// or through another address of its place, keeps the ID that it got then.
func (m *Manager) findID(t Target) (string, error) {
	salt, err := m.Store.Salt()
	if err != nil {
		return "", err
	}
	id := t.sandboxID(salt, m.dirs.Profile, t.Session)
	for {
		stored, known, err := m.Store.Sandbox(id)
		if err != nil || known && m.isOurs(stored) {
			return id, err
		}
		if !known {
			break
		}
		id = "hermbox-" + digest(id) // this is a copy, at a path that the original once had
	}
	for _, record := range m.similarSandboxes(t) {
		if m.isOurs(record) && record.IsAt(t.Record.Place) {
			return record.ID, nil
		}
	}
	return id, nil
}

// similarSandboxes returns those that would be the target's but for their place or profile.
func (m *Manager) similarSandboxes(t Target) []store.Sandbox {
	records, _ := m.Store.AllSandboxes() // listing them names the fault
	return slices.DeleteFunc(records, func(record store.Sandbox) bool {
		switch {
		case record.Backend != t.Name || record.Persistent != t.Record.Persistent:
			return true
		case record.Workspace != t.Record.Workspace:
			return true
		case record.Identity == "": // as the first release wrote it
			return t.Policy.Agent != nil || t.isolatesSessions() && !m.Store.HasSession(record.ID, t.Session)
		}
		return record.Identity != t.Record.Identity
	})
}

// FollowAddress is for a located target that has no sandbox yet. If its address is only a new way
// to a sandbox that the profile has, it returns the target for that one.
func (m *Manager) FollowAddress(ctx context.Context, t Target) (Target, error) {
	finder, ok := t.Backend.Backend.(backend.Finder)
	if !ok {
		return t, nil
	}
	if stored, _, err := m.Store.Sandbox(t.Record.ID); err != nil || stored.Generation != "" {
		return t, err
	}
	for _, record := range m.similarSandboxes(t) {
		// A record that names no profile could be the original's, and only its own place can tell.
		if !m.isOurs(record) || record.Generation == "" || record.Profile == "" {
			continue
		}
		candidate := m.withID(t, record.ID)
		found, err := finder.Has(ctx, candidate.Spec)
		if err != nil {
			return t, err
		}
		if !found {
			continue
		}
		if err := m.Store.RemoveSandbox(t.Record.ID); err != nil { // what a failed attempt has left
			return t, err
		}
		return candidate, m.withRecord(ctx, record.ID, func(record store.Sandbox) error {
			record.OtherPlaces = append(record.OtherPlaces, t.Record.Place)
			return m.Store.SaveSandbox(record)
		})
	}
	return t, nil
}

// whyNew says why a sandbox is about to be made, if the user may have expected an earlier one.
func (m *Manager) whyNew(t Target) (notices []string) {
	for _, record := range m.similarSandboxes(t) {
		var why string
		switch {
		case record.Generation == "" || record.Stopped && !record.Persistent:
			continue
		case record.Foreign && record.Profile == "":
			why = fmt.Sprintf("%s was made when the profile had another path; if it was moved and not copied, "+
				"run `hermbox sessions purge %s`, move it back, run `hermbox sessions list`, and move it again",
				record.ID, t.Record.ID)
		case record.Foreign:
			why = fmt.Sprintf("the profile is a copy, and %s stays with the original in %s", record.ID, record.Profile)
		case record.Profile == "":
			why = fmt.Sprintf("%s keeps its files at another address of %s; if both lead to one place, "+
				"run `hermbox sessions purge %s`, and one command at the earlier address",
				record.ID, t.Name, t.Record.ID)
		default:
			why = fmt.Sprintf("%s keeps its files at another address of %s", record.ID, t.Name)
		}
		notices = append(notices, "this is a new sandbox: "+why)
	}
	return notices
}
