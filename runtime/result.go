package runtime

import "github.com/hermbox/hermbox/abi"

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
	// Changed is nil unless a checkpoint shows that the command changed the workspace.
	Changed *Changed `json:"changed,omitempty"`
	// Notices tell of anything that did not go as configured or expected.
	Notices []string `json:"notices"`
	// Error is set for [StatusRefused] and [StatusError].
	Error *abi.Error `json:"error"`
}

// Failure returns the result of a call that could not be made, as when [Open] fails.
func Failure(err error) Result {
	return Result{Status: StatusError, ExitCode: StatusError.exitCode(), Notices: []string{}, Error: abi.AsError(err)}
}
