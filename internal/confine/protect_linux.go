package confine

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	// untoldFile, in the sandbox's directory, has the notices that a jail still had when it ended.
	untoldFile   = "held-notices.json"
	untoldFormat = 1
	// A command that suspends its keeper must not hold up the watcher. A keeper that is merely short
	// of processor time is waited for, since a wrong guess would cost the user an edit.
	suspendedInterval = 20 * time.Millisecond
	backgroundTimeout = 2 * time.Second
)

// A protector is the monitor that takes back what commands leave in the workspace to run outside.
type protector struct {
	jail    *jail
	watcher *protect.Watcher // nil until the first access with a workspace
	asked   protect.Scope    // which the watcher's may exceed
	running int
	untold  []string

	mu     sync.Mutex // the watcher also calls from goroutines of its own
	shells []int
	dead   bool
}

func newProtector(j *jail) monitor {
	untold, _ := statefile.Load[[]string](filepath.Join(j.dir, untoldFile), untoldFormat) // there are seldom any
	os.Remove(filepath.Join(j.dir, untoldFile))
	return &protector{jail: j, untold: untold}
}

func (m *protector) configure(access backend.Access) error {
	// Looking at a job brings an access of its own, which must not end the watch over that job.
	if len(access.Workspace) == 0 {
		return nil
	}
	scope := protect.ScopeOf(access)
	if scope.Store == "" {
		scope.Store = protect.Store(filepath.Join(m.jail.dir, "protect"))
	}
	if m.watcher == nil || !reflect.DeepEqual(scope, m.asked) {
		if err := m.watch(scope); err != nil {
			return err
		}
	}
	return m.jail.setReadOnly(m.watcher.ReadOnly())
}

// watch starts a watcher before it ends the last, so that nothing goes unwatched in between.
func (m *protector) watch(asked protect.Scope) error {
	scope, old := asked, m.watcher
	if old != nil && old.HasProcesses() {
		scope.Roots = slices.Concat(scope.Roots, old.Scope().Roots) // they can still write there
	}
	watcher, err := protect.Watch(scope, protect.Jail{
		Processes: m.processes, Kill: m.jail.kill, Mounts: m.jail.kind == Full,
	})
	if err != nil {
		return err
	}
	for range m.running {
		if err := watcher.Begin(); err != nil {
			watcher.Close()
			return err
		}
	}
	if old != nil {
		m.untold = append(m.untold, old.Close()...)
	}
	m.watcher, m.asked = watcher, asked
	return nil
}

// processes is quick for an empty jail, since it is called after every command.
func (m *protector) processes() []int {
	m.mu.Lock()
	m.shells = slices.DeleteFunc(m.shells, func(pid int) bool { return unix.Kill(pid, 0) != nil })
	shells, dead := slices.Clone(m.shells), m.dead
	m.mu.Unlock()
	if dead {
		return nil
	}
	if !m.hasBackground() {
		pids := shells
		for _, shell := range shells {
			pids = append(pids, descendants(shell)...)
		}
		return pids
	}
	pids := m.jail.processes()
	if !slices.ContainsFunc(pids, func(pid int) bool { return !slices.Contains(shells, pid) }) {
		// Something forks faster than it can be listed. The keeper, which reaps it, stands in for it.
		pids = append(pids, m.jail.keeper)
	}
	return pids
}

func (m *protector) hasBackground() bool {
	if m.jail.occupancy.isClear() {
		return false
	}
	answer := make(chan bool, 1)
	go func() { answer <- m.jail.background() }()
	for range backgroundTimeout / suspendedInterval {
		select {
		case found := <-answer:
			return found
		case <-time.After(suspendedInterval):
		}
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.jail.keeper)); bytes.Contains(status,
			[]byte("\nState:\tT")) {
			break
		}
	}
	return true
}

func (m *protector) admit(pid int) error {
	// The watcher must know that the shell is idle before it can find it among the processes.
	if m.watcher != nil {
		m.watcher.Admit(pid)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shells = append(m.shells, pid)
	return nil
}

func (m *protector) begin() error {
	if m.watcher != nil {
		if err := m.watcher.Begin(); err != nil {
			return err
		}
	}
	m.running++
	return nil
}

func (m *protector) end() []string {
	m.running--
	notices := m.untold
	if m.untold = nil; m.watcher != nil {
		notices = append(notices, m.watcher.End()...)
	}
	return notices
}

func (m *protector) close() {
	m.mu.Lock()
	m.dead = true
	m.mu.Unlock()
	if m.watcher != nil {
		m.untold = append(m.untold, m.watcher.Close()...)
	}
	// A sandbox that has been deleted has no next command, and `hermbox held` still has the changes.
	if _, err := os.Stat(m.jail.dir); err == nil && len(m.untold) > 0 {
		_ = statefile.Save(filepath.Join(m.jail.dir, untoldFile), untoldFormat, m.untold)
	}
}
