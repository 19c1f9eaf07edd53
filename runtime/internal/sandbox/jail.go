package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// maxLinger is how long an empty jail waits for another command, unless the idle limit is shorter.
const maxLinger = 5 * time.Minute

// jailDirs returns where a jail's own home and temporary directory are on this machine.
func jailDirs(sandboxDir string) (home, temp string) {
	return filepath.Join(sandboxDir, "home"), filepath.Join(sandboxDir, "tmp")
}

func (t Target) makeJailDirs() error {
	if t.Location != Jail {
		return nil
	}
	home, temp := jailDirs(t.Spec.Dir)
	return errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(temp, 0o700), t.makeTrustDir(),
		checkouts(t.Policy.Dirs).Remember(t.Workspace))
}

// smallestAccess plans a jail that has nothing but its own directories.
func (t Target) smallestAccess() workspace.Plan {
	home, temp := jailDirs(t.Spec.Dir)
	return workspace.Plan{
		OwnHome: home,
		OwnTemp: temp,
		Home:    t.Policy.Config.UserHome(),
		Guarded: t.Policy.GuardedDirs(),
	}
}

// withAccess gives a jail its access, which no command can steer. Any other target needs none.
func (t Target) withAccess(notices *notice.List) (Target, error) {
	if t.Location != Jail {
		return t, nil
	}
	m, c := t.Backend.Manifest(), t.Policy.Config
	list := func(setting string) workspace.Setting {
		return workspace.Setting{Key: m.Key(setting), Paths: c.Strings(m.Key(setting))}
	}
	plan := t.smallestAccess()
	plan.Workspace = t.Workspace
	plan.Read, plan.Write = list(manifest.ConfinedRead), list(manifest.ConfinedWrite)
	plan.Hide = list(manifest.ConfinedHide)
	plan.Network = c.Bool(m.Key(manifest.ConfinedNetwork))

	access, leftOut, err := plan.Access()
	if errors.Is(err, workspace.ErrUnfit) {
		return Target{}, policy.Refuse(err)
	} else if err != nil {
		return Target{}, err
	}
	notices.Add(leftOut...)
	limits := t.jailLimits()
	access.MemoryMB, access.Processes = limits.MemoryMB, limits.Processes
	access.Linger = min(cmp.Or(t.Policy.Settings.IdleLimit, maxLinger), maxLinger)
	access.Protection = t.protection(plan.Write.Paths)
	t.Spec.Access = access
	return t.withUserSetup().withTrustDir(), nil
}

// withRecordedAccess is withAccess for a recorded sandbox, whose workspace may be another than
// this process's, or gone.
func (t Target) withRecordedAccess(notices *notice.List) (Target, error) {
	if t.Location != Jail {
		return t, nil
	}
	found, err := findJailWorkspace(t.Record.Workspace, t.Policy, nil)
	if err == nil && found.Root == t.Record.Workspace {
		t.Workspace = found
	}
	return t.withAccess(notices)
}

// withAccessForJobs uses the jail that commands have, or else the smallest.
func (t Target) withAccessForJobs() (Target, error) {
	if usual, err := t.withRecordedAccess(nil); err == nil {
		return usual, nil
	}
	var err error
	t.Spec.Access, _, err = t.smallestAccess().Access()
	return t, err
}
