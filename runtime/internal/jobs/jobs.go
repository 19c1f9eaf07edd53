// Package jobs starts commands that run on by themselves, and looks after them by running small
// commands in their sandboxes. No process of hermbox's has to stay alive for a job.
//
// A job on a terminal has a keeper on this machine, which reads its log into a screen. The job does not
// depend on that: a keeper that has gone is replaced by one that reads the log again.
//
// A job is recorded before it starts, so one that runs is always listed. It is reached by the settings that it
// started with, and then by today's; a credential that has changed is never sent to an address that is no longer
// configured. It is out of reach while ~/.ssh/config or Docker's current context leads to another machine.
//
// Without a keeper, a program's query to its terminal waits for its answer. What the log no longer has stays blank
// on a new keeper's screen until the program draws it again.
package jobs

import (
	"context"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A Manager finds a profile's jobs. It is the [sandbox.Jobs] of its sandboxes.
type Manager struct {
	Sandboxes *sandbox.Manager
	Keepers   *Keepers
}

// List returns a watch for each of the profile's jobs. It may start a sandbox that has stopped.
func (m Manager) List(p *policy.Policy) ([]*Watch, error) {
	records, err := m.Sandboxes.Store.Sandboxes()
	if err != nil {
		return nil, err
	}
	var all []*Watch
	for _, record := range records {
		watches, err := m.listIn(p, record)
		if err != nil {
			return all, err
		}
		for _, w := range watches {
			w.mayRestart = true
		}
		all = append(all, watches...)
	}
	return all, nil
}

// Find is [Manager.List] for one job.
func (m Manager) Find(p *policy.Policy, id string) (*Watch, error) {
	all, err := m.List(p)
	if i := slices.IndexFunc(all, func(w *Watch) bool { return w.job.ID == id }); i >= 0 {
		return all[i], nil
	}
	if err != nil {
		return nil, err
	}
	return nil, abi.Errorf(abi.Invalid, "there is no job %q", id).WithHint("`hermbox jobs list` shows them")
}

func (m Manager) listIn(p *policy.Policy, record store.Sandbox) (all []*Watch, _ error) {
	jobs, err := m.Sandboxes.Store.Jobs(record.ID)
	for _, job := range jobs {
		all = append(all, m.watch(p, record, job))
	}
	return all, err
}

func (m Manager) watch(p *policy.Policy, record store.Sandbox, job store.Job) *Watch {
	p = p.ForSandbox(record.Backend, m.Sandboxes.Store.Dir(record.ID))
	return &Watch{sandboxes: m.Sandboxes, keepers: m.Keepers, policy: p, sandbox: record, job: job}
}

// AnyRunning does not count a job that cannot be asked after, or a broken sandbox could never be replaced.
func (m Manager) AnyRunning(ctx context.Context, p *policy.Policy, record store.Sandbox) bool {
	watches, _ := m.listIn(p, record) // listing them names the fault
	for _, w := range watches {
		err := w.Poll(ctx)
		if err == nil && w.job.State == shell.JobRunning {
			return true
		}
	}
	return false
}

// EndAll implements [sandbox.Jobs]. The sandbox is about to stop whatever comes of it.
func (m Manager) EndAll(ctx context.Context, p *policy.Policy, record store.Sandbox) {
	watches, _ := m.listIn(p, record)
	for _, w := range watches {
		_ = w.Kill(ctx)
		_ = w.collect(ctx)
		if ctx.Err() != nil {
			return
		}
	}
}

// AnyRunningForOthers counts a job that cannot be asked after as it was last seen.
func (m Manager) AnyRunningForOthers(ctx context.Context, p *policy.Policy, record store.Sandbox) bool {
	watches, _ := m.listIn(p, record) // stopping the sandbox meets the same fault
	for _, w := range watches {
		if !w.isOfAnotherProject() {
			continue
		}
		_ = w.Poll(ctx)
		if w.job.State == shell.JobRunning {
			return true
		}
	}
	return false
}

// KillOwn implements [sandbox.Jobs].
func (m Manager) KillOwn(ctx context.Context, p *policy.Policy, record store.Sandbox) error {
	watches, err := m.listIn(p, record)
	for _, w := range slices.DeleteFunc(watches, (*Watch).isOfAnotherProject) {
		if err := w.Kill(ctx); err != nil {
			return err
		}
	}
	return err
}

// isOfAnotherProject can be true only in a sandbox that projects share.
func (w *Watch) isOfAnotherProject() bool {
	return w.sandbox.Workspace == "" && w.job.Workspace != "" && string(w.job.Workspace) != w.policy.Dirs.Workspace()
}
