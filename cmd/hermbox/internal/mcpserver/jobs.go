package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

const jobsHelp = "Follow the jobs that terminal started with background. " +
	"Every action but list also returns the end of the job's output."

// maxWait is in seconds. A stock client gives up on a call after 60.
const maxWait = 50

type jobsInput struct {
	Action  string  `json:"action" jsonschema:"One of list, logs, wait and kill."`
	Job     string  `json:"job,omitempty" jsonschema:"The job's id, for every action but list."`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"For wait: seconds after which to return although the job still runs. The default, and the most, is 50."`
}

type jobsOutput struct {
	Jobs   []runtime.JobInfo `json:"jobs"`
	Output string            `json:"output,omitempty"`
}

func (s *server) jobs(
	ctx context.Context, _ *mcp.CallToolRequest, in jobsInput,
) (*mcp.CallToolResult, *jobsOutput, error) {
	out, err := s.actOnJobs(ctx, in)
	return nil, out, explain(err)
}

func (s *server) actOnJobs(ctx context.Context, in jobsInput) (*jobsOutput, error) {
	if !slices.Contains([]string{"list", "logs", "wait", "kill"}, in.Action) {
		return nil, abi.Errorf(abi.Invalid, "action must be list, logs, wait or kill")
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
	if in.Action == "list" {
		return fit(maxResult, func(allowance int) *jobsOutput {
			return &jobsOutput{Jobs: withShortCommands(jobs, allowance)}
		}), nil
	}
	if !slices.ContainsFunc(jobs, func(job runtime.JobInfo) bool { return job.ID == in.Job }) {
		return nil, abi.Errorf(abi.Invalid, "there is no job %.40q", in.Job).WithHint("the action list shows them")
	}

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
	whole, masked, err := s.plainOutput(log.String())
	if err != nil {
		return nil, err
	}
	job.Masked = job.Masked || masked
	out := fit(limit, func(allowance int) *jobsOutput {
		output := whole
		if len(whole) > allowance {
			start := plaintext.CharacterStart(whole, len(whole)-allowance)
			output = fmt.Sprintf("[... %d bytes left out ...]\n%s", start, whole[start:])
		}
		return &jobsOutput{Jobs: []runtime.JobInfo{job}, Output: output}
	})
	if job.Masked {
		s.masked.remember(out.Output)
	}
	return out, nil
}
