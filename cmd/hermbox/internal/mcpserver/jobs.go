package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

const jobsHelp = "Follow the jobs that terminal started with background. " +
	"logs, wait and kill return the end of the job's output. For a job with a tty, screen returns what a person " +
	"would see, and send types and then returns that. Never type a password: the user can, " +
	"with `hermbox jobs attach JOB`."

// maxWait is in seconds. A stock client gives up on a call after 60.
const maxWait = 50

type jobsInput struct {
	Action  string  `json:"action" jsonschema:"One of list, logs, wait, kill, screen and send."`
	Job     string  `json:"job,omitempty" jsonschema:"The job's id, for every action but list."`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"For wait: seconds after which to return although the job still runs. The default, and the most, is 50. For screen and send, the default is 3, or 30 with until."`
	Text    string  `json:"text,omitempty" jsonschema:"For send: what to type. It may name keys: <Enter> <Tab> <Esc> <Backspace> <Up> <Down> <Left> <Right> <PageUp> <PageDown> <F1> <Ctrl-C> <Alt-x> and the like."`
	Enter   bool    `json:"enter,omitempty" jsonschema:"For send: press Enter after the text."`
	Literal bool    `json:"literal,omitempty" jsonschema:"For send: type the names of keys as they stand."`
	Until   string  `json:"until,omitempty" jsonschema:"For screen and send: wait until the screen has this text. Without it, they wait until nothing has been printed for a moment."`
}

type jobsOutput struct {
	Jobs   []runtime.JobInfo `json:"jobs"`
	Output string            `json:"output,omitempty"`
	Screen *console.Screen   `json:"screen,omitempty"`
}

func (s *server) jobs(
	ctx context.Context, request *mcp.CallToolRequest, in jobsInput,
) (question *mcp.CallToolResult, out *jobsOutput, _ error) {
	jobs, err := s.reachableJobs(ctx, in)
	switch {
	case err != nil:
	case in.Action == "list":
		out = fit(maxResult, func(allowance int) *jobsOutput {
			return &jobsOutput{Jobs: withShortCommands(jobs, allowance)}
		})
	case !slices.ContainsFunc(jobs, func(job runtime.JobInfo) bool { return job.ID == in.Job }):
		err = abi.Errorf(abi.Invalid, "there is no job %.40q", in.Job).WithHint("the action list shows them")
	case in.Action == "screen":
		out, err = s.screen(ctx, in)
	case in.Action == "send":
		question, out, err = s.send(ctx, request, in)
	default:
		out, err = s.actOnJob(ctx, in)
	}
	return question, out, explain(err)
}

// reachableJobs checks a call, and returns the jobs that it may name.
func (s *server) reachableJobs(ctx context.Context, in jobsInput) ([]runtime.JobInfo, error) {
	if !slices.Contains([]string{"list", "logs", "wait", "kill", "screen", "send"}, in.Action) {
		return nil, abi.Errorf(abi.Invalid, "action must be list, logs, wait, kill, screen or send")
	}
	// A job on another backend, or of another project, would show a model what it may not reach.
	allowed, err := s.allowedBackends()
	if err != nil {
		return nil, err
	}
	jobs, err := s.runtime.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkTimeout(in.Timeout); err != nil {
		return nil, err
	}
	workspace := s.runtime.Workspace()
	jobs = slices.DeleteFunc(jobs, func(job runtime.JobInfo) bool {
		ours := job.Workspace == workspace || job.Workspace == "" && job.Session == s.session
		return !ours || !slices.Contains(allowed, job.Backend)
	})
	return jobs, nil
}

func (s *server) actOnJob(ctx context.Context, in jobsInput) (_ *jobsOutput, err error) {
	switch in.Action {
	case "kill":
		_, err = s.runtime.KillJob(ctx, in.Job)
	case "wait":
		waiting, cancel := context.WithTimeout(ctx, seconds(min(cmp.Or(in.Timeout, maxWait), maxWait)))
		defer cancel()
		if _, err = s.runtime.WaitJob(waiting, in.Job); errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	return s.jobWithOutput(ctx, in.Job)
}

// withShortCommands shares an allowance of bytes among the jobs' texts.
func withShortCommands(jobs []runtime.JobInfo, allowance int) []runtime.JobInfo {
	jobs = slices.Clone(jobs)
	for i, job := range jobs {
		if share := allowance / len(jobs); len(job.Command) > share {
			jobs[i].Command = job.Command[:plaintext.CharacterStart(job.Command, share)] + "…"
		}
	}
	return jobs
}

func (s *server) jobWithOutput(ctx context.Context, id string) (*jobsOutput, error) {
	limit, err := s.maxBytes()
	if err != nil {
		return nil, err
	}
	var log strings.Builder
	job, err := s.runtime.JobLog(ctx, id, &log, false)
	if err != nil {
		return nil, err
	}
	whole, masked, err := plainOutput(log.String(), func(text string) (string, error) {
		return s.runtime.MaskJobOutput(id, text)
	})
	if err != nil {
		return nil, err
	}
	job.Masked = job.Masked || masked
	out := fit(limit, func(allowance int) *jobsOutput {
		return &jobsOutput{Jobs: []runtime.JobInfo{job}, Output: lastBytes(whole, allowance)}
	})
	if job.Masked {
		s.masked.remember(out.Output)
	}
	return out, nil
}
