package runtime

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// claimSandboxes decides whose the recorded sandboxes are, once for each path at which the
// profile is found. A profile that was moved keeps them. A copy leaves them to the original.
func (r *Runtime) claimSandboxes(p *policy) error {
	if r.store.ClaimedAt() == r.profile {
		return nil
	}
	records, err := r.store.AllSandboxes()
	if err != nil || len(records) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	allDecided := true
	for _, record := range records {
		owner, foreign, decided := r.findOwner(p, record)
		allDecided = allDecided && decided
		if !decided || owner == record.Profile && foreign == record.Foreign {
			continue
		}
		err = errors.Join(err, r.withSandbox(ctx, record.ID, func(record store.Sandbox) error {
			record.Profile, record.Foreign = owner, foreign
			return r.store.SaveSandbox(record)
		}))
	}
	if err != nil || !allDecided {
		return err
	}
	return r.store.SetClaimedAt(r.profile)
}

// findOwner returns the path of the profile that a sandbox belongs to, if that is known,
// and whether that is another profile than this.
func (r *Runtime) findOwner(p *policy, record store.Sandbox) (owner string, foreign, decided bool) {
	owner, foreign = record.Profile, record.Foreign
	if owner == "" {
		if owner, decided = r.ownerFromID(p, record); !decided {
			return "", false, false
		}
		foreign = owner == ""
	}
	if !paths.Same(owner, r.profile) && (foreign || r.hasOriginalAt(owner)) {
		return owner, true, true
	}
	return paths.Resolve(r.profile), false, true
}

// hasOriginalAt reports whether the profile that this one was copied from may be in dir.
func (r *Runtime) hasOriginalAt(dir string) bool {
	theirs, err := store.Store(filepath.Join(dir, "hermbox", "sandboxes")).ReadSalt()
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	ours, err := r.salt()
	return err != nil || ours == theirs
}

// ownerFromID is for the first release's records, which name no profile. Its path went into
// the ID, so the likely paths are tried. That takes settings which lead to the sandbox's place.
func (r *Runtime) ownerFromID(p *policy, record store.Sandbox) (owner string, decided bool) {
	t, err := r.planRecorded(p, record)
	if err != nil || digest(t.plan.Place) != record.Place {
		return "", false
	}
	salt, err := r.salt()
	if err != nil {
		return "", false
	}
	sessions := []store.Session{{}}
	if t.isolatesSessions() {
		// A session whose name holds a secret is not stored under the name that went into the ID.
		sessions, err = r.store.Sessions(record.ID)
		if err != nil || len(sessions) == 0 || !r.store.HasSession(record.ID, string(sessions[0].ID)) {
			return "", false
		}
	}
	if !t.confined && (record.Workspace == "" || t.plan.Identity == "") {
		t.plan.Identity = record.Workspace // the setting that mounts it may have changed
	}
	usual := filepath.Join(p.config.UserHome(), ".hermes")
	named := filepath.Join(usual, "profiles", filepath.Base(r.profile))
	for _, dir := range []string{r.profile, paths.Resolve(r.profile), usual, named} {
		for _, session := range sessions {
			if t.sandboxID(salt, dir, string(session.ID)) == record.ID {
				return dir, true
			}
		}
	}
	return "", true
}

// isOurs guards against a record that [Runtime.claimSandboxes] could not mark.
func (r *Runtime) isOurs(record store.Sandbox) bool {
	return !record.Foreign && (record.Profile == "" || paths.Same(record.Profile, r.profile))
}

// profileHistory is the runtime's [backend.Profile].
type profileHistory struct{ runtime *Runtime }

func (h profileHistory) ID() string {
	salt, _ := h.runtime.salt() // no sandbox is located without it
	return digest(salt, strconv.Itoa(os.Getuid()), paths.Resolve(h.runtime.profile))
}

func (h profileHistory) HostName() string {
	root := h.runtime.profile
	if profiles := filepath.Dir(root); filepath.Base(profiles) == "profiles" {
		root = filepath.Dir(profiles)
	}
	now, _ := os.Hostname() // an empty one serves too
	return store.Store(filepath.Join(root, "hermbox", "sandboxes")).FirstHostName(now)
}

func (h profileHistory) HasSandboxAt(place string) bool {
	records, _ := h.runtime.store.Sandboxes() // listing them names the fault
	for _, record := range records {
		if record.Life != "" && record.IsAt(digest(place)) {
			return true
		}
	}
	return false
}

func (h profileHistory) WasWritable(dir string) bool {
	dirs, err := h.runtime.store.WritableDirs()
	return err != nil || withinAny(dir, dirs)
}
