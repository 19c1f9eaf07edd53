package runtime

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// A target is where one call's commands go, and under which policy.
type target struct {
	*policy // with the call's own choices
	backend backend.Entry
	name    string
	flags   abi.Flags
	// confined backends run on this machine, with the access that the host gives them.
	confined  bool
	workspace workspace.Workspace
	plan      backend.Plan
	record    store.Sandbox // as it is before the sandbox is created
	sandbox   backend.Sandbox
	notices   []string
	session   string
	// configuredDir is terminal.cwd, whatever the call has chosen.
	configuredDir string
	// idleFor is how long the sandbox had lain unused before this call.
	idleFor time.Duration
	// needsCache has the cache sent again if the sandbox turns out to have vanished.
	needsCache bool
	hasResult  bool // the call can tell its caller of the notices
	recreated  bool // the sandbox replaces one whose contents may be lost
}

// choose picks the backend. It looks at no file but the configuration.
func (p *policy) choose(call config.Call) (*target, error) {
	chosen, err := p.config.With(call)
	if err != nil {
		return &target{policy: p, name: call.Backend, notices: p.config.Notices()}, notConfigured(err)
	}
	withCall := *p
	withCall.config = chosen
	t := &target{policy: &withCall, name: strings.ToLower(chosen.String(keyBackend)), notices: chosen.Notices()}
	t.configuredDir = p.config.String("terminal.cwd")
	for _, warning := range chosen.Warnings() {
		if !slices.Contains(p.config.Warnings(), warning) {
			t.notices = append(t.notices, warning)
		}
	}
	return t, t.find()
}

func (t *target) find() (err error) {
	if err := t.config.Usable(t.name); err != nil {
		return notConfigured(err)
	}
	if t.backend, err = t.lookup(t.name); err != nil {
		return err
	}
	t.flags = t.effectiveFlags(t.backend)
	t.confined = t.backend.Manifest().Capabilities.Confined != nil
	return nil
}

// locate works out which sandbox a session's commands run in.
func (r *Runtime) locate(t *target, session string) (err error) {
	if t.workspace, err = workspace.Find(r.source.Dir); err != nil && t.confined {
		return fmt.Errorf("finding the workspace: %w", err)
	}
	if err := r.planWorkspace(t); err != nil {
		return err
	}
	if err := workspace.CheckMounts(t.plan.Mounts, r.guardedDirs(t.policy)); err != nil {
		return refusal{err}
	}
	if err := t.checkOverrides(); err != nil {
		return refusal{err}
	}

	t.session = session
	t.record = store.Sandbox{
		Backend: t.name, Persistent: t.sandbox.Persistent, Profile: paths.Resolve(r.profile),
		Place: digest(t.plan.Place), Identity: digest(t.plan.Identity), Fingerprint: digest(t.plan.Fingerprint),
	}
	if t.isolatesSessions() {
		t.record.Identity = digest(t.plan.Identity, session)
	}
	if t.confined || t.plan.Identity != "" {
		t.record.Workspace = t.sandbox.Workspace
	}
	id, err := r.findID(t)
	if err != nil {
		return err
	}
	r.setID(t, id)
	if t.confined {
		return r.confine(t)
	}
	return nil
}

func (t *target) shellSandbox() shell.Sandbox {
	entry, sandbox := t.backend, t.sandbox
	return shell.Sandbox{
		Key:           sandbox.ID + " " + t.record.Life,
		Transport:     entry.Manifest().Transport,
		OnThisMachine: t.onThisMachine(),
		Confinement:   confine.Fingerprint(sandbox.Access),
		Execute: func(ctx context.Context, command backend.Command) (int, error) {
			return entry.Execute(ctx, sandbox, command)
		},
		Upload: uploadTo(entry.Backend, sandbox),
	}
}

// onThisMachine does not rest on a plugin's word: only the host can start a process here.
func (t *target) onThisMachine() bool {
	return t.confined || t.backend.Origin == backend.Native && !t.flags.IsRemote
}

// privateDirs returns a confined sandbox's own home and temporary directory.
func privateDirs(sandbox backend.Sandbox) (home, temp string) {
	return filepath.Join(sandbox.Dir, "home"), filepath.Join(sandbox.Dir, "tmp")
}

// confine gives the sandbox its access, from the operator's settings alone.
func (r *Runtime) confine(t *target) error {
	key := func(setting string) string { return manifest.Key(t.backend.Manifest(), setting) }
	list := func(setting string) workspace.Setting {
		return workspace.Setting{Key: key(setting), Paths: t.config.Strings(key(setting))}
	}
	home, temp := privateDirs(t.sandbox)
	access, notices, err := workspace.Plan{
		Workspace: t.workspace,
		Private:   []string{home, temp},
		Read:      list(manifest.ConfinedRead),
		Write:     list(manifest.ConfinedWrite),
		Network:   t.config.Bool(key(manifest.ConfinedNetwork)),
		Home:      t.config.UserHome(),
		Guarded:   r.guardedDirs(t.policy),
	}.Access()
	if err != nil && abi.AsError(err).Kind == abi.Denied {
		return refusal{err}
	}
	t.sandbox.Access, t.notices = access, append(t.notices, notices...)
	return err
}

// reconfine is [Runtime.confine] for a recorded sandbox, whose workspace may be another
// than this process's, or gone.
func (r *Runtime) reconfine(t *target) error {
	if found, err := workspace.Find(t.record.Workspace); err == nil && found.Root == t.record.Workspace {
		t.workspace = found
	}
	return r.confine(t)
}

// guardedDirs returns the directories that hold secrets and policy.
func (r *Runtime) guardedDirs(p *policy) []string {
	dirs := []string{r.profile, "/etc/hermes"}
	if profiles := filepath.Dir(r.profile); filepath.Base(profiles) == "profiles" {
		dirs = append(dirs, filepath.Dir(profiles))
	}
	if managed := p.config.Managed().Dir; managed != "" {
		dirs = append(dirs, managed)
	}
	return dirs
}
