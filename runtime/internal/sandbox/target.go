package sandbox

import (
	"context"
	goruntime "runtime"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/jailenv"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// A Location says where a backend's commands run.
type Location int

// The locations.
const (
	// Elsewhere is any sandbox whose processes the host does not start itself.
	Elsewhere Location = iota
	// Unconfined is this machine, with all of the user's rights.
	Unconfined
	// Jail is this machine, with the access that the host gives.
	Jail
)

// OnThisMachine reports whether the host starts the commands, and so sees the files that they see.
func (l Location) OnThisMachine() bool { return l != Elsewhere }

// locationOf does not rest on a plugin's word: only the host can start a process here.
func locationOf(entry backend.Entry) Location {
	m := entry.Manifest()
	switch {
	case m.Capabilities.Confined != nil:
		return Jail
	case entry.Origin == backend.Native && !m.Flags.IsRemote:
		return Unconfined
	}
	return Elsewhere
}

// IsOnThisMachine reports whether a recorded sandbox's files are this machine's.
func IsOnThisMachine(p *policy.Policy, record store.Sandbox) bool {
	entry, err := p.Backends.Lookup(record.Backend)
	return err == nil && locationOf(entry).OnThisMachine()
}

// A Target is where one call's commands go, and under which policy. It is a value that never
// changes: each step that learns more returns another.
type Target struct {
	Policy   *policy.Policy // with the call's own choices
	Name     string
	Backend  backend.Entry
	Location Location
	Flags    abi.Flags
	Plan     backend.Plan

	Session   string
	Workspace workspace.Workspace
	// Record is what is stored of the sandbox, or what will be once it is created.
	Record store.Sandbox
	// Spec is what the backend is told.
	Spec backend.Sandbox

	// userSetup is what a jail is given of the user's tools and settings. It comes from userSetups.
	userSetup  *jailenv.Result
	userSetups *userSetups
}

// Locate works out which sandbox a session's commands run in. It asks no service and creates nothing.
func (m *Manager) Locate(choice policy.Choice, session string, notices *notice.List) (Target, error) {
	location := locationOf(choice.Backend)
	if location == Jail && goruntime.GOOS != "linux" {
		return Target{}, confine.Probe().Err // before the plugin is compiled in vain
	}
	project, err := m.launchWorkspace(choice.Policy, location, notices)
	if err != nil {
		return Target{}, err
	}
	t, err := m.planForProject(choice, project.Root)
	if err != nil {
		return Target{}, err
	}
	if err := m.checkMountedWorkspace(t); err != nil {
		return Target{}, policy.Refuse(err)
	}
	if err := t.checkPlan(); err != nil {
		return Target{}, policy.Refuse(err)
	}

	t.Session, t.Workspace = session, project
	if agent := t.Policy.Agent; agent != nil {
		t.Plan.Identity += "agent " + agent.Name
	}
	t.Record = t.newRecord()
	id, err := m.findID(t)
	if err != nil {
		return Target{}, err
	}
	return m.withID(t, id).withAccess(notices)
}

func (t Target) newRecord() store.Sandbox {
	record := store.Sandbox{
		Backend:     t.Name,
		Persistent:  t.Spec.Persistent,
		Profile:     paths.Resolve(t.Policy.Dirs.Profile),
		Place:       digest(t.Plan.Place),
		Identity:    digest(t.Plan.Identity),
		Fingerprint: digest(t.Plan.Fingerprint),
	}
	if t.isolatesSessions() {
		record.Identity = digest(t.Plan.Identity, t.Session)
	}
	if t.Location == Jail || t.Plan.Identity != "" {
		record.Workspace = t.Spec.Workspace
	}
	return record
}

// isolatesSessions reports whether each session has a sandbox of its own.
func (t Target) isolatesSessions() bool {
	return !t.Spec.Persistent && t.Flags.SessionIsolatedWhenNonpersistent
}

func (m *Manager) withID(t Target, id string) Target {
	t.Record.ID, t.Spec.ID, t.Spec.Dir = id, id, m.Store.Dir(id)
	t.Policy = t.Policy.ForSandbox(t.Name, t.Spec.Dir).
		WithOrigin(logfile.Origin{Sandbox: id, Workspace: t.Spec.Workspace})
	t.userSetups = &m.userSetups
	return t
}

func (t Target) withRecord(record store.Sandbox) Target {
	t.Record, t.Spec.State = record, record.State
	return t
}

// forRecord points a planned target at a sandbox that exists.
func (m *Manager) forRecord(t Target, record store.Sandbox) Target {
	t.Spec.Persistent = record.Persistent
	return m.withID(t, record.ID).withRecord(record)
}

// WithRecordedHome gives a target the home that its sandbox last reported, without starting that.
func (m *Manager) WithRecordedHome(t Target) (Target, error) {
	stored, _, err := m.Store.Sandbox(t.Record.ID)
	t.Record.Home = stored.Home
	return t, err
}

// targetForRecord returns what is needed to call a recorded sandbox's backend.
func (m *Manager) targetForRecord(p *policy.Policy, record store.Sandbox) (Target, error) {
	if err := m.checkOurs(record); err != nil {
		return Target{}, err
	}
	t, err := m.planRecorded(p, record)
	if err != nil {
		return Target{}, err
	}
	if record.IsAt(digest(t.Plan.Place)) {
		return t, nil
	}
	// A record that names no profile could be the original's, and only its own place can tell.
	if finder, ok := t.Backend.Backend.(backend.Finder); ok && record.Profile != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if found, _ := finder.Has(ctx, t.Spec); found { // any failure leaves it at another address
			return t, nil
		}
	}
	// Today's credentials are for today's place, and must not be sent to another.
	return Target{}, abi.Errorf(abi.NotConfigured, "the sandbox %s was made at another address than %s now has",
		record.ID, t.Name).
		WithHint("configure that address again, or drop the record with `hermbox sessions purge --forget`")
}
