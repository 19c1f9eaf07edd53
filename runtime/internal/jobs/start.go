package jobs

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

// maxJobs bounds the jobs of one sandbox. Those that have ended make room, oldest first.
const maxJobs = 64

// A Request is a command to start as a job.
type Request struct {
	Text, Dir string
	State     shell.State
	// Timeout is zero for none.
	Timeout time.Duration
	// Terminal runs it on a pseudo-terminal.
	Terminal bool
}

// Start starts a job and returns its id. The job is recorded first, so that whenever hermbox
// dies, nothing runs that cannot be found. An error means that it did not run.
func (m Manager) Start(ctx context.Context, lease *sandbox.Lease, request Request) (id string, _ error) {
	state := lease.StateWithLogin(ctx, request.State)
	if err := m.makeRoom(ctx, lease.Target()); err != nil {
		return "", err
	}
	var tty *jobTerminal
	if request.Terminal {
		var err error
		if tty, err = newJobTerminal(lease.Target()); err != nil {
			return "", err
		}
		defer tty.close()
	}
	process, err := prepare(ctx, lease, request.Dir, tty)
	if err != nil {
		return "", err
	}
	network, err := lease.JoinNetwork(ctx)
	if err != nil {
		return "", err
	}
	defer network.Leave()

	ctx = context.WithoutCancel(ctx) // from here on, the caller must learn what became of it
	t := lease.Target()
	w := m.watch(t.Policy, t.Record, newRecord(t, process, request))
	unlock, err := m.Sandboxes.Store.CreateJob(ctx, w.job)
	if err != nil {
		w.remove(ctx)
		return "", abi.Errorf(abi.Internal, "the job was not started, because it could not be recorded: %w", err).
			WithHint("make sure that the profile is writable and has space")
	}
	call := shell.Call{Dir: request.Dir, Env: network.AddTo(lease.CommandEnvironment(state))}
	if tty != nil {
		call.Text, call.Files = process.StartOnTerminal(request.Text, state, request.Timeout, tty.Terminal), tty.files
	} else {
		call.Text = process.Start(request.Text, state, request.Timeout)
	}
	output, startErr := w.runIn(ctx, t, call)
	unlock()

	err = w.confirmStart(ctx, output, startErr)
	if w.job.State == shell.JobNotStarted {
		w.remove(ctx)
		return "", errNotStarted(startErr)
	}
	if err != nil || w.job.State == StateUnknown {
		lease.Notices.Add("contact with the sandbox was lost as the job was being started; " +
			"`hermbox jobs list` tells whether it runs")
	}
	if request.Terminal {
		m.Keepers.start(w.job.ID)
	}
	return w.job.ID, nil
}

func newRecord(t sandbox.Target, process shell.Job, request Request) store.Job {
	p := t.Policy
	command, cut := p.MaskCommand(request.Text)
	start, _ := logfile.Shorten(command, 1000)
	job := store.Job{
		ID:         "job-" + strings.ToLower(process.Tag[:10]),
		Sandbox:    t.Record.ID,
		Generation: t.Record.Generation,
		Session:    p.Secrets.Mask(t.Session),
		Command:    start,
		Rest:       command[len(start):],
		Cut:        cut,
		Started:    time.Now(),
		Process:    process,
		State:      StateStarting,
		Route:      t.Route(process.Tag),
		LaunchDir:  shell.Bytes(p.Dirs.Launch),
		Workspace:  shell.Bytes(p.Dirs.Workspace()),
	}
	if size := terminal.DefaultSize; request.Terminal {
		job.Terminal = &store.Terminal{Rows: size.Rows, Columns: size.Columns}
	}
	return job
}

// confirmStart finds out what became of a start, given its output and its error.
func (w *Watch) confirmStart(ctx context.Context, output []byte, startErr error) error {
	if startErr == nil {
		if _, err := w.saveReport(ctx, output); err == nil {
			return nil
		}
	} else if sandbox.IsGone(startErr) {
		w.saveState(ctx, shell.JobReport{State: shell.JobNotStarted})
		return nil
	}
	return w.Poll(ctx) // it may have started all the same
}

func errNotStarted(cause error) error {
	if cause == nil {
		return abi.Errorf(abi.Unsupported, "the job was not started").
			WithHint("the sandbox needs mv, and room for a few more processes")
	}
	return abi.Errorf(abi.AsError(cause).Kind, "the job was not started: %w", cause).WithHint("start it again")
}

// prepare makes a job's directory. It is also what finds that the sandbox has vanished,
// or that the job could not start in dir, or on its terminal, if it has one.
func prepare(ctx context.Context, lease *sandbox.Lease, dir string, tty *jobTerminal) (shell.Job, error) {
	process := shell.Job{Tag: rand.Text(), OnTerminal: tty != nil}
	text := process.Prepare()
	if tty != nil {
		text = process.PrepareForTerminal(tty.Terminal)
	}
	output := capture.Limited{Limit: shell.MaxJobReply}
	outcome, err := lease.Run(ctx, shell.Call{
		Text: text, Dir: dir, Env: lease.Target().JobEnvironment(),
		Timeout: callTimeout, Stdout: &output, Stderr: io.Discard,
	})
	switch {
	case ctx.Err() != nil:
		return process, ctx.Err()
	case err != nil:
		return process, err
	case outcome.TimedOut:
		return process, fmt.Errorf("the job was not started: %w", errSlow)
	}
	err = process.Prepared(string(output.Data))
	return process, err
}

func (m Manager) makeRoom(ctx context.Context, t sandbox.Target) error {
	watches, err := m.listIn(t.Policy, t.Record)
	if err != nil || len(watches) < maxJobs {
		return err
	}
	for _, w := range watches {
		w.mayRestart = true
		err := w.Poll(ctx)
		if err == nil && !w.active() {
			w.remove(ctx)
			return nil
		}
	}
	return abi.Errorf(abi.LimitExceeded, "%d jobs are running in this sandbox", maxJobs).
		WithHint("end one with `hermbox jobs kill`")
}
