package runtime

import (
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// MaxCommandSize is the size of the longest [Command.Text].
const MaxCommandSize = 8 << 20

// A Command is shell text, and one call's choices. Only Text is required. An
// administrator's pin beats a choice: another backend is refused, and a timeout or
// directory gives way with a notice.
type Command struct {
	// Text goes to bash untouched.
	Text string

	// Backend stands in for terminal.backend.
	Backend string
	// Timeout stands in for terminal.timeout.
	Timeout time.Duration
	// Cwd is where this command starts. The session moves only if the command does.
	Cwd string
	// FromLaunchDir starts the command in the launch directory, wherever the session
	// was, on a backend that runs on this machine. Cwd beats it.
	FromLaunchDir bool

	// Background starts the command as a job and returns at once; see [Runtime.Jobs]. A job
	// has the session's state but does not change it, has no input, and has no timeout
	// unless this call or the administrator sets one.
	Background bool
	// Terminal gives a job a pseudo-terminal; see [Runtime.JobScreen] and [Runtime.SendToJob].
	Terminal bool

	// Stdin is the command's input. Nil means none. Exec does not wait for a Read that
	// the command turns out not to need. If a Read fails, the command is killed without
	// seeing an end of file, and Exec returns an error.
	Stdin io.Reader
	// Stdout and Stderr are given the output as it comes, in place of the [Result]. If
	// they are the same writer, the two streams keep their order and count as stdout.
	Stdout, Stderr io.Writer
	// Raw turns off the masking of secrets in output, for a tool that edits files
	// through commands and would write the mask back. Raw output is never copied to disk.
	// Never offer it to a model.
	Raw bool

	// Approved is the caller's yes to a command that needs approval, unless
	// approvals.allow_flag is false. Never offer it to a model.
	Approved bool
	// Ask is called for a command that needs approval, and while it runs, on another goroutine, for
	// a host that is not allowed. With nil the answer is no, unless it may wait; see [ErrNobodyToAsk].
	Ask Asker
}

func (c Command) check() error {
	switch {
	case len(c.Text) > MaxCommandSize:
		return abi.Errorf(abi.LimitExceeded, "the command is longer than %d MiB", MaxCommandSize>>20).
			WithHint("send data on stdin")
	case strings.Contains(c.Text+c.Cwd, "\x00"):
		return abi.Errorf(abi.Invalid, "the command or its directory holds a zero byte, which bash cannot read").
			WithHint("send binary data on stdin")
	case c.Background && c.Stdin != nil:
		return abi.Errorf(abi.Invalid, "a job cannot be given input").WithHint("write it to a file first")
	case c.Terminal && !c.Background:
		return abi.Errorf(abi.Invalid, "only a job can have a terminal").WithHint("start it in the background")
	case c.Timeout < 0:
		return abi.Errorf(abi.Invalid, "the timeout is negative").WithHint("leave it out to use terminal.timeout")
	}
	return nil
}

func (c Command) request() consent.Request {
	return consent.Request{
		Text: c.Text, Caller: consent.Caller{Approved: c.Approved, Ask: askerOf(c.Ask)},
		Dir: sandbox.DirChoice{Cwd: c.Cwd, FromLaunchDir: c.FromLaunchDir}, NoInput: c.Stdin == nil,
	}
}
