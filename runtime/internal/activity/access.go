package activity

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// AccessInForce is what a sandbox may read, write and reach.
type AccessInForce struct {
	store.Access
	// Recorded is true if its last command was given this. Otherwise its next one would be.
	Recorded bool `json:"recorded"`
	// Next is what this process's configuration would give its next command, if that differs.
	Next *store.Access `json:"next,omitempty"`
}

// Access describes a sandbox, or with no id, the one for a backend in a project. Those are this process's
// own unless they are given, or the sandbox has them.
func (m *Monitor) Access(id, workspace, backend string) (AccessInForce, error) {
	record, err := m.findSandbox(id)
	if err != nil {
		return AccessInForce{}, err
	}
	t, err := m.locate(cmp.Or(record.Workspace, workspace), cmp.Or(record.Backend, backend))
	if record.Ready {
		// What runs there keeps its access, even if no further command could run.
		if last, ok := m.sandboxes.RecordedAccess(id); ok {
			inForce := AccessInForce{Access: last, Recorded: true}
			if err == nil && t.Record.ID == id {
				inForce.Next = ifDifferent(m.sandboxes.PlannedAccess(t), last)
			}
			return inForce, nil
		}
	}
	if err != nil {
		return AccessInForce{}, err
	}
	return AccessInForce{Access: m.sandboxes.PlannedAccess(t)}, nil
}

// ifDifferent passes over the tools, which follow from each process's own PATH.
func ifDifferent(next, last store.Access) *store.Access {
	last.Tools = next.Tools
	if reflect.DeepEqual(next, last) {
		return nil
	}
	return &next
}

func (m *Monitor) locate(workspace, backend string) (sandbox.Target, error) {
	p, err := m.policies.Current()
	if err != nil {
		return sandbox.Target{}, err
	}
	choice, err := p.InProject(workspace).Choose(config.Call{Backend: backend}, nil)
	if err == nil {
		err = choice.CheckNetwork(nil)
	}
	if err != nil {
		return sandbox.Target{}, p.Report(err)
	}
	t, err := m.sandboxes.Locate(choice, sandbox.DefaultSession, nil)
	return t, p.Report(sandbox.ExplainNoJail(choice, err))
}

// findSandbox returns the zero record if id is empty, or is not that of one of the profile's sandboxes.
func (m *Monitor) findSandbox(id string) (store.Sandbox, error) {
	if id == "" {
		return store.Sandbox{}, nil
	}
	records, err := m.sandboxes.Store.Sandboxes()
	if i := slices.IndexFunc(records, func(record store.Sandbox) bool { return record.ID == id }); i >= 0 {
		return records[i], nil
	}
	return store.Sandbox{}, err
}
