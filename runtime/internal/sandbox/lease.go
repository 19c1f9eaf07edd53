package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A Lease is one call's use of a running sandbox, which is not stopped until [Lease.Release].
// It is not safe for concurrent use.
type Lease struct {
	Notices *notice.List

	manager *Manager
	target  Target // replaced whenever the sandbox is created
	release func()
	// idleFor is how long the sandbox had lain unused before this call.
	idleFor time.Duration
	// forCommand is true if the call has a result in which to give its notices.
	forCommand    bool
	recreated     bool
	afterRecreate func(context.Context)
	network       NetworkCall
	beginning     *beginning // of the command that is running, or nil
}

// Use makes the target's sandbox ready, unless this process or another has. It is for work that
// hermbox does on its own account, such as moving a file.
func (m *Manager) Use(ctx context.Context, t Target, notices *notice.List) (*Lease, error) {
	return m.use(ctx, &Lease{Notices: notices, manager: m, target: t})
}

// UseForCommand is [Manager.Use] for a user's command. Its notices also tell what happened to the
// sandbox during calls that had no result to say so in.
func (m *Manager) UseForCommand(ctx context.Context, t Target, notices *notice.List) (*Lease, error) {
	l, err := m.use(ctx, &Lease{Notices: notices, manager: m, target: t, forCommand: true})
	if err != nil {
		return nil, err
	}
	l.takePendingNotices()
	return l, nil
}

func (m *Manager) use(ctx context.Context, l *Lease) (*Lease, error) {
	if l.target.Plan.Transient {
		if err := m.holdTransient(ctx, l.target); err != nil {
			return nil, err
		}
	}
	if err := l.acquire(ctx); err != nil {
		return nil, err
	}
	m.used.Store(l.target.Record.ID, true)
	m.startSweeper.Do(func() { m.sweeper.Go(m.sweepUntilClosed) })
	return l, nil
}

// acquire marks the sandbox as in use, once it is running with the target's settings.
func (l *Lease) acquire(ctx context.Context) error {
	id := l.target.Record.ID
	l.idleFor = l.manager.idleTime(id)
	for {
		release, err := l.manager.Store.LockUse(ctx, id)
		if err != nil {
			return err
		}
		ready, err := l.attach()
		if err == nil && ready {
			err = errors.Join(l.target.makeJailDirs(), l.target.installUserSetup(ctx))
		}
		if err == nil && ready {
			l.release = release
			return nil
		}
		release()
		if err != nil {
			return err
		}
		if err := l.create(ctx, ""); err != nil {
			return err
		}
	}
}

// attach takes the stored record, if the sandbox is running with the target's settings.
func (l *Lease) attach() (ready bool, _ error) {
	stored, _, err := l.manager.Store.Sandbox(l.target.Record.ID)
	if err != nil || !stored.Ready || stored.Fingerprint != l.target.Record.Fingerprint {
		return false, err
	}
	l.target = l.target.withRecord(stored)
	return true, nil
}

// Release lets the sandbox be stopped.
func (l *Lease) Release() { l.release() }

// Target returns the target, with the record of the sandbox that is running now.
func (l *Lease) Target() Target { return l.target }

// Recreated reports whether the sandbox replaces one whose contents may be lost.
func (l *Lease) Recreated() bool { return l.recreated }

// AfterRecreate has f called once, if [Lease.Run] finds the sandbox gone and creates it again.
func (l *Lease) AfterRecreate(f func(context.Context)) { l.afterRecreate = f }

// Run runs a shell. If the sandbox has vanished, it is created again, once.
func (l *Lease) Run(ctx context.Context, call shell.Call) (shell.Outcome, error) {
	outcome, err := l.run(ctx, call)
	if !IsGone(err) || l.target.Spec.Trial {
		return outcome, err
	}
	if err := l.recreate(ctx); err != nil {
		return outcome, err
	}
	return l.run(ctx, call)
}

func (l *Lease) recreate(ctx context.Context) error {
	if err := l.create(ctx, l.target.Record.Generation); err != nil {
		return err
	}
	if f := l.afterRecreate; f != nil {
		l.afterRecreate = nil // f may come through here too
		f(ctx)
	}
	return nil
}

func (l *Lease) run(ctx context.Context, call shell.Call) (shell.Outcome, error) {
	outcome, err := l.manager.run(ctx, l.target, call, l.beginning)
	l.Notices.Add(outcome.Notices...)
	if !l.forCommand {
		l.target.addPendingNotices(outcome.Notices)
	}
	return outcome, err
}

// RunCommand is [Lease.Run] for a user's command, which starts from the session's state in dir.
// It gives call its environment and timeout, and adds the notices that explain how it ended.
func (l *Lease) RunCommand(ctx context.Context, call shell.Call) (shell.Outcome, error) {
	call.Timeout = l.target.Policy.Settings.Timeout
	l.beginning = l.target.beginEarly(ctx)
	defer l.dropBeginning()
	network, err := l.JoinNetwork(ctx)
	if err != nil {
		return shell.Outcome{}, err
	}
	defer network.Leave()
	call.Env = network.AddTo(l.envWithLogin(ctx, l.CommandEnvironment(call.State)))
	began := time.Now()
	outcome, err := l.Run(ctx, call)

	switch {
	case outcome.TimedOut:
		l.Notices.Addf("the command was killed at its timeout of %v", call.Timeout)
	case outcome.Interrupted || err != nil:
	default:
		l.addWitnessed(ctx, began, outcome.ExitCode)
		if outcome.Change == nil {
			l.Notices.Add("the shell was killed or replaced, " +
				"so the session keeps its earlier directory, variables and functions")
		}
	}
	if outcome.OutputHeld {
		l.Notices.Add("something in the background still holds the output, and what it prints from now on " +
			"is discarded; redirect it to a file, or start it as a job")
	}
	return outcome, err
}

func (l *Lease) addWitnessed(ctx context.Context, began time.Time, status int) {
	if witness, ok := l.target.Backend.Backend.(backend.Witness); ok {
		l.Notices.Add(witness.Witnessed(ctx, l.target.Spec, began, status)...)
	}
}

func (l *Lease) dropBeginning() {
	l.Notices.Add(l.beginning.close()...)
	l.beginning = nil
}

// RunIfUp runs a shell in a sandbox that the caller keeps from being stopped. It never creates one.
func (m *Manager) RunIfUp(ctx context.Context, t Target, call shell.Call) (shell.Outcome, error) {
	if err := t.makeJailDirs(); err != nil {
		return shell.Outcome{}, err
	}
	outcome, err := m.run(ctx, t, call, nil)
	t.addPendingNotices(outcome.Notices)
	return outcome, err
}

func (m *Manager) run(ctx context.Context, t Target, call shell.Call, early *beginning) (shell.Outcome, error) {
	return m.shell.Run(ctx, t.forShell(early), call)
}

// forShell returns what package shell needs of a target. early may be nil.
func (t Target) forShell(early *beginning) shell.Sandbox {
	entry, spec := t.Backend, t.Spec
	sandbox := shell.Sandbox{
		Key:           spec.ID + " " + t.Record.Generation + " " + t.Plan.Connection,
		Transport:     entry.Manifest().Transport,
		OnThisMachine: t.Location.OnThisMachine(),
		Execute: func(ctx context.Context, command backend.Command) (int, error) {
			return entry.Execute(ctx, spec, command)
		},
	}
	if uploader, ok := entry.Backend.(backend.Uploader); ok {
		sandbox.Upload = func(ctx context.Context, path string, data []byte) error {
			return uploader.Upload(ctx, spec, path, data)
		}
	}
	if supervised, ok := entry.Backend.(backend.Supervised); ok {
		sandbox.Confinement = func() string { return confine.Fingerprint(spec.Access) }
		sandbox.Begin = func(ctx context.Context) (func() []string, error) { return supervised.Begin(ctx, spec) }
		if early.isFor(t) {
			sandbox.Begin = early.take
		}
	}
	return sandbox
}
