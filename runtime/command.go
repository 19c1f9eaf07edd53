package runtime

import (
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/consent"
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
	// a host that is not allowed. Nil means that the answer is no.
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
	case c.Timeout < 0:
		return abi.Errorf(abi.Invalid, "the timeout is negative").WithHint("leave it out to use terminal.timeout")
	}
	return nil
}

func (c Command) request() consent.Request {
	return consent.Request{Text: c.Text, Caller: consent.Caller{Approved: c.Approved, Ask: askerOf(c.Ask)}}
}

// A Status says how a call ended.
type Status string

// The statuses, with the exit code that stands for each.
const (
	// StatusOK: the command ran to its end, whatever its own exit code.
	StatusOK Status = "ok"
	// StatusTimeout (124): it was killed at its timeout.
	StatusTimeout Status = "timeout"
	// StatusInterrupted (130): it was killed because the context was done.
	StatusInterrupted Status = "interrupted"
	// StatusRefused (126): policy did not let it run.
	StatusRefused Status = "refused"
	// StatusError (125): hermbox or the backend failed.
	StatusError Status = "error"
)

func (s Status) exitCode() int {
	return map[Status]int{StatusTimeout: 124, StatusError: 125, StatusRefused: 126, StatusInterrupted: 130}[s]
}

// A Result is the outcome of a [Command].
type Result struct {
	Status   Status `json:"status"`
	ExitCode int    `json:"exit_code"`

	// Stdout and Stderr hold any bytes; as JSON, what is not UTF-8 becomes U+FFFD. Past
	// tool_output.max_bytes each keeps 40% of that from its start and 60% from its end.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// StdoutBytes and StderrBytes count what the command wrote.
	StdoutBytes int64 `json:"stdout_bytes"`
	StderrBytes int64 `json:"stderr_bytes"`
	Truncated   bool  `json:"truncated"`
	// Masked is true if a secret in either was replaced with [Mask].
	Masked bool `json:"masked,omitempty"`
	// StdoutPath and StderrPath are files on this machine with the first 16 MiB of a
	// stream that was truncated.
	StdoutPath string `json:"stdout_path,omitempty"`
	StderrPath string `json:"stderr_path,omitempty"`

	// Cwd is where the session's next command will start.
	Cwd        string `json:"cwd"`
	Backend    string `json:"backend"`
	Session    string `json:"session"`
	DurationMS int64  `json:"duration_ms"`
	// EndedIn is where a command with a Cwd of its own ended, if the session did not follow it.
	EndedIn string `json:"ended_in,omitempty"`
	// Recreated is true if the command found its sandbox gone, and ran in a new one.
	Recreated bool `json:"recreated,omitempty"`
	// Job is the id of the job that was started, if one was.
	Job string `json:"job,omitempty"`
	// Notices tell of anything that did not go as configured or expected.
	Notices []string `json:"notices"`
	// Error is set for [StatusRefused] and [StatusError].
	Error *abi.Error `json:"error"`
}

// Failure returns the result of a call that could not be made, as when [Open] fails.
func Failure(err error) Result {
	return Result{Status: StatusError, ExitCode: StatusError.exitCode(), Notices: []string{}, Error: abi.AsError(err)}
}
