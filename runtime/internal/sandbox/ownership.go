package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// claimSandboxes decides whose the recorded sandboxes are, once for each path at which the
// profile is found. A profile that was moved keeps them. A copy leaves them to the original.
func (m *Manager) claimSandboxes(p *policy.Policy) error {
	if m.Store.ClaimedAt() == m.dirs.Profile {
		return nil
	}
	records, err := m.Store.AllSandboxes()
	if err != nil || len(records) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	allDecided := true
	for _, record := range records {
		owner, foreign, decided := m.findOwner(p, record)
		allDecided = allDecided && decided
		if !decided || owner == record.Profile && foreign == record.Foreign {
			continue
		}
		err = errors.Join(err, m.withRecord(ctx, record.ID, func(record store.Sandbox) error {
			record.Profile, record.Foreign = owner, foreign
			return m.Store.SaveSandbox(record)
		}))
	}
	if err != nil || !allDecided {
		return err
	}
	return m.Store.SetClaimedAt(m.dirs.Profile)
}

// findOwner returns the path of the profile that a sandbox belongs to, if that is known,
// and whether that is another profile than this.
func (m *Manager) findOwner(p *policy.Policy, record store.Sandbox) (owner string, foreign, decided bool) {
	owner, foreign = record.Profile, record.Foreign
	if owner == "" {
		if owner, decided = m.ownerFromID(p, record); !decided {
			return "", false, false
		}
		foreign = owner == ""
	}
	if !paths.Same(owner, m.dirs.Profile) && (foreign || m.hasOriginalAt(owner)) {
		return owner, true, true
	}
	return paths.Resolve(m.dirs.Profile), false, true
}

// hasOriginalAt reports whether the profile that this one was copied from may be in dir.
func (m *Manager) hasOriginalAt(dir string) bool {
	theirs, err := store.Store(filepath.Join(dir, "hermbox", "sandboxes")).ReadSalt()
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	ours, err := m.Store.Salt()
	return err != nil || ours == theirs
}

// ownerFromID is for the first release's records, which name no profile. Its path went into
// the ID, so the likely paths are tried. That takes settings which lead to the sandbox's place.
func (m *Manager) ownerFromID(p *policy.Policy, record store.Sandbox) (owner string, decided bool) {
	t, err := m.planRecorded(p, record)
	if err != nil || digest(t.Plan.Place) != record.Place {
		return "", false
	}
	salt, err := m.Store.Salt()
	if err != nil {
		return "", false
	}
	sessions := []store.Session{{}}
	if t.isolatesSessions() {
		// A session whose name holds a secret is not stored under the name that went into the ID.
		sessions, err = m.Store.Sessions(record.ID)
		if err != nil || len(sessions) == 0 || !m.Store.HasSession(record.ID, string(sessions[0].ID)) {
			return "", false
		}
	}
	if t.Location != Jail && (record.Workspace == "" || t.Plan.Identity == "") {
		t.Plan.Identity = record.Workspace // the setting that mounts it may have changed
	}
	usual := filepath.Join(p.Config.UserHome(), ".hermes")
	named := filepath.Join(usual, "profiles", filepath.Base(m.dirs.Profile))
	for _, dir := range []string{m.dirs.Profile, paths.Resolve(m.dirs.Profile), usual, named} {
		for _, session := range sessions {
			if t.sandboxID(salt, dir, string(session.ID)) == record.ID {
				return dir, true
			}
		}
	}
	return "", true
}

// isOurs guards against a record that [Manager.claimSandboxes] could not mark.
func (m *Manager) isOurs(record store.Sandbox) bool {
	return !record.Foreign && (record.Profile == "" || paths.Same(record.Profile, m.dirs.Profile))
}

func (m *Manager) checkOurs(record store.Sandbox) error {
	if m.isOurs(record) {
		return nil
	}
	return abi.Errorf(abi.Denied, "the sandbox %s belongs to the profile that this one was copied from", record.ID).
		WithHint("use that profile, or drop the record with `hermbox sessions purge --forget %s`", record.ID)
}

// profileHistory is the manager's [backend.Profile].
type profileHistory struct{ manager *Manager }

func (h profileHistory) ID() string {
	salt, _ := h.manager.Store.Salt() // no sandbox is located without it
	return digest(salt, strconv.Itoa(os.Getuid()), paths.Resolve(h.manager.dirs.Profile))
}

func (h profileHistory) HostName() string {
	root := h.manager.dirs.MainProfile()
	now, _ := os.Hostname() // an empty one serves too
	return store.Store(filepath.Join(root, "hermbox", "sandboxes")).FirstHostName(now)
}

func (h profileHistory) HasSandboxAt(place string) bool {
	records, _ := h.manager.Store.Sandboxes() // listing them names the fault
	for _, record := range records {
		if record.Generation != "" && record.IsAt(digest(place)) {
			return true
		}
	}
	return false
}

func (h profileHistory) WasWritable(dir string) bool {
	dirs, err := h.manager.Store.WritableDirs()
	return err != nil || paths.WithinAny(dir, dirs)
}
