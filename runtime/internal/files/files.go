// Package files moves files between this machine and a sandbox: for the file tools, for MEDIA
// tags, and to keep a sandbox's copy of the cache. It decides which may move; package transfer
// moves them.
//
// A write is judged as `cat > PATH`, so that no file tool can do more than a command. After a person's yes, a file
// that changed meanwhile is not overwritten; in a remote sandbox only its size tells.
//
// Cache sync's record for SSH outlasts a purge, as the files do. It goes by the address, so under another name for
// the host those files count as the account's own.
package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/runtime/internal/denylist"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// Options are one call's choices.
type Options struct {
	FromLaunchDir bool
	// MaxBytes is the most that may move.
	MaxBytes int64
	Progress func(done, total int64)
	// Approve returns an error unless each of the commands may run. They are spellings of one write.
	Approve func(ctx context.Context, t sandbox.Target, commands ...string) (personAsked bool, _ error)
}

// An Op is one call's work on files. It starts the sandbox only if it needs to.
type Op struct {
	sandboxes *sandbox.Manager
	policy    *policy.Policy
	located   sandbox.Target
	lease     *sandbox.Lease // nil until the sandbox is needed
	notices   *notice.List
	options   Options

	hostFiles    transfer.Host
	sandboxFiles transfer.Sandbox
	allowedRoots func() []string
	// hostList judges paths on this machine.
	hostList func() *denylist.List
}

// NewOp begins work on a target. Call [Op.Close] when it is done.
func NewOp(sandboxes *sandbox.Manager, t sandbox.Target, options Options, notices *notice.List) *Op {
	op := &Op{sandboxes: sandboxes, policy: t.Policy, located: t, notices: notices, options: options}
	op.hostFiles = transfer.Host{Shared: t.Paths().Writable()}
	op.sandboxFiles = transfer.Sandbox{Run: op.run}
	op.allowedRoots = sync.OnceValue(op.findAllowedRoots)
	op.hostList = sync.OnceValue(func() *denylist.List { return denylist.New(op.hostPlaces()) })
	return op
}

// Close lets the sandbox be stopped.
func (op *Op) Close() {
	if op.lease != nil {
		op.lease.Release()
	}
}

func (op *Op) target() sandbox.Target {
	if op.lease != nil {
		return op.lease.Target()
	}
	return op.located
}

func (op *Op) paths() sandbox.Paths { return op.target().Paths() }

// enter makes the sandbox ready.
func (op *Op) enter(ctx context.Context) (err error) {
	if op.lease == nil {
		op.lease, err = op.sandboxes.Use(ctx, op.located, op.notices)
	}
	return NotAboutTheFile(err)
}

// run runs a transfer's shell, with nothing of a session's.
func (op *Op) run(ctx context.Context, call shell.Call) (shell.Outcome, error) {
	call.Dir, call.Env = "/", op.target().SystemEnvironment()
	outcome, err := op.lease.Run(ctx, call)
	return outcome, NotAboutTheFile(err)
}

// NotAboutTheFile keeps an error such as a missing Docker socket from passing for a missing file.
func NotAboutTheFile(err error) error {
	if !errors.Is(err, fs.ErrNotExist) || errors.Is(err, transfer.ErrNotFound) {
		return err
	}
	e := abi.AsError(err)
	return &abi.Error{Kind: e.Kind, Message: e.Message, Hint: e.Hint}
}

// errTooLarge tells a file that is past its limit from a disk that is full.
var errTooLarge = errors.New("the file is too large")

// expect checks the size of what is about to move, and starts to report its progress.
func (op *Op) expect(name string, total int64) error {
	if limit := op.options.MaxBytes; total > limit {
		return errs.Mark(abi.Errorf(abi.LimitExceeded, "%q has %d bytes, and the limit is %d", name, total, limit).
			WithHint("compress it, or split it into parts"), errTooLarge)
	}
	if op.options.Progress != nil {
		var done int64
		op.sandboxFiles.Moved = func(bytes int) {
			done += int64(bytes)
			op.options.Progress(done, total)
		}
	}
	return nil
}

// expectFile is [Op.expect] for what must be a regular file.
func (op *Op) expectFile(e transfer.Entry) error {
	if err := e.Regular(); err != nil {
		return err
	}
	return op.expect(e.Path, e.Size)
}

// newSpool returns a file with no name, so that a crash leaves nothing.
func (op *Op) newSpool() (*os.File, error) {
	spool, err := os.CreateTemp(op.policy.Dirs.State(""), ".upload-*")
	if err == nil {
		os.Remove(spool.Name())
	}
	return spool, err
}

func statusOf(err error) media.Status {
	switch {
	case err == nil:
		return media.Delivered
	case errors.Is(err, fs.ErrNotExist):
		return media.NotFound
	case errors.Is(err, errTooLarge):
		return media.TooLarge
	case abi.AsError(err).Kind == abi.Denied:
		return media.Denied
	}
	return media.Failed
}

func (op *Op) log(action, name string, size int64, err error) {
	entry := logfile.Entry{
		Kind: logfile.Delivery, Backend: op.located.Name, Session: op.located.Session,
		Status: string(statusOf(err)), Path: name, Bytes: size, Reason: action,
	}
	if err != nil {
		entry.Bytes, entry.Reason = 0, action+": "+err.Error()
	}
	op.policy.Log(entry)
}
