// Package backend defines what hermbox asks of a terminal backend, native or
// WebAssembly, and keeps the registry of them.
//
// A backend only carries bytes to a process and back. Sessions, timeouts, secrets
// and approval are the runtime's, and are the same for all.
package backend

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// A Backend runs processes in sandboxes. It must be safe for concurrent use, and
// keeps nothing between calls that a later process would need: that belongs in
// the state which Create returns.
//
// Errors that wrap an [abi.Error] keep their kind and hint.
type Backend interface {
	Manifest() abi.Manifest

	// Create makes the sandbox, or attaches to the one that has its ID.
	Create(context.Context, Sandbox) (abi.Created, error)

	// Execute runs the command and returns its exit status, which is 128+N after
	// signal N. It does not wait for the command's children, and gives up when the
	// context is done. It returns [abi.SandboxGone] only if nothing was started.
	Execute(context.Context, Sandbox, Command) (int, error)

	// Cleanup stops a persistent sandbox and destroys any other. One that is gone
	// already is no error.
	Cleanup(context.Context, Sandbox) error

	// Doctor says whether the backend could work, without creating anything.
	Doctor(context.Context, Sandbox) ([]abi.Check, error)
}

// ErrSlowStart is matched by the error for a command that a backend did not start within its timeout.
var ErrSlowStart = errors.New("the backend did not start the command within its timeout")

// A Witness is a native backend that sees what a shell cannot, such as why a process was killed.
type Witness interface {
	// Witnessed returns notices for a command that began then, and has ended with that status.
	Witnessed(ctx context.Context, sandbox Sandbox, began time.Time, status int) []string
}

// An Updater is a native backend that keeps a sandbox's files when its settings change.
// It is not cleaned up for that: Create finds the sandbox as it was, and says what it did.
type Updater interface {
	// Update applies the settings to the running sandbox without disturbing its processes.
	// If they take more than that, it reports false, and Create is called once nothing runs.
	// For a sandbox that no longer exists, the error is of kind SandboxGone.
	Update(context.Context, Sandbox) (applied bool, notices []string, _ error)
}

// A Finder is a native backend whose places can have several addresses.
type Finder interface {
	// Has reports whether the sandbox with that ID is at the place that the settings lead to.
	Has(context.Context, Sandbox) (bool, error)
}

// A Sandbox is an [abi.Sandbox] together with what only the host may know.
type Sandbox struct {
	abi.Sandbox

	// Dir is a private directory on this machine that lasts as long as the sandbox.
	Dir string
	// Access is all that a confined command may touch.
	Access Access
	// Workspace is the project that hermbox was launched in, or for a container, the folder
	// of this machine that terminal.cwd names.
	Workspace string
	// Gated is set if the sandbox may reach the network only through a gateway. See [Gated].
	Gated bool
	// Trial is set for a diagnostic's command, which must disturb no other sandbox.
	Trial   bool
	Host    Host
	Profile Profile
}

// A Profile tells a native backend what hermbox remembers beyond one sandbox.
type Profile interface {
	// ID differs between any two profiles, and between a profile and its copy.
	ID() string
	// HostName returns the name that this machine had when it was first asked for.
	HostName() string
	// HasSandboxAt reports whether the profile has a sandbox at a [Plan.Place].
	HasSandboxAt(place string) bool
	// WasWritable reports whether one of its sandboxes could ever write in a directory of this machine.
	WasWritable(dir string) bool
}

// A Host gives a backend's native code, and the host functions that serve a plugin,
// what they need of the policy in force.
type Host interface {
	// Getenv returns a variable from the launching environment, or from the profile's or
	// the managed .env. It gives secrets too, so nothing that it returns may reach a plugin.
	Getenv(name string) string
	// HelperEnv returns the environment for a program that serves the backend: PATH, HOME,
	// the locale, and those of the named variables that are set and are not secret.
	HelperEnv(names ...string) []string
	// Configured reports whether the operator gave one of the backend's settings its value.
	Configured(setting string) bool
	// Redact and Redactor mask known secrets. Closing the writer flushes it.
	Redact(string) string
	Redactor(io.Writer) io.WriteCloser
	// Progress tells the user of slow work, such as fetching an image.
	Progress(message string)
}

// Access lists what a confined command may touch beyond the system's files. Paths are
// absolute and hold no links. The zero value allows nothing.
type Access struct {
	Read, Write []string
	// Workspace is those of Write that make up the project: its root, and then its repository
	// if that lies elsewhere.
	Workspace []string
	// Home and Temp are the sandbox's own, and are in Write too. A full jail shows Temp as /tmp.
	Home, Temp string
	// Links are symbolic links that commands may follow on their way to Read and Write.
	Links []string

	// Hidden paths are closed although the system or Read holds them. A deeper path in Read
	// or Write opens that part again. Only a full jail closes one that Write holds.
	Hidden []string
	// Denied paths are closed whatever else is listed, and may be links or not exist yet. A jail
	// that cannot close one refuses to run commands.
	Denied []string
	// ReadOnly paths lie in Write. A full jail lets neither them nor their parents be changed,
	// renamed or removed, if they exist.
	ReadOnly []string
	// Protection is for what commands leave in Write that would run outside, such as git's hooks.
	Protection Protection

	Network bool
	// MemoryMB and Processes bound the whole jail. Zero chooses a bound that suits the machine.
	MemoryMB, Processes int
	// Linger is how long an empty jail waits for another command. Zero means a minute.
	Linger time.Duration
}

// Protection is what a jail needs to take back the changes that would run outside it.
type Protection struct {
	// Store is the directory for what is trusted and what is taken back. Jails that may share a
	// workspace must share it. The default is one in the sandbox's directory.
	Store string
	// Open paths may be changed although they would be protected. They need not exist.
	Open []string
	// Sandboxes are the directories in which other jails' homes and temporary directories lie.
	Sandboxes []string
	// UserHome and GitConfigs, the user's git configuration files, may name hooks in the workspace.
	UserHome   string
	GitConfigs []string
}

// A Supervised backend watches over commands from outside their sandbox.
type Supervised interface {
	// Begin is called before a command, and may refuse it. end must be called after the
	// command, and returns notices for its result.
	Begin(context.Context, Sandbox) (end func() []string, _ error)
}

// A Command is a process to start.
type Command struct {
	// Argv is for a duplex backend. A simple one gives Script to a POSIX shell, and writes
	// what that prints to Files[1].
	Argv   []string
	Script string
	// Env is the whole environment, as NAME=value, for a backend on this machine. Any
	// other leaves the process with the sandbox's own.
	Env []string
	// Files become the process's descriptors from 0 up. There are at least three,
	// and more only for a backend on this machine. The caller closes them.
	Files []*os.File
	// Started must be called by a backend on this machine as soon as the process
	// exists, as the leader of a new session.
	Started func(pid int)
}
