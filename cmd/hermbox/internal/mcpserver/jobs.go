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
	"github.com/hermbox/hermbox/runtime"
)

const jobsHelp = "Follow the jobs that terminal started with background. " +
	"Every action but list also returns the end of the job's output."

type jobsInput struct {
	Action  string  `json:"action" jsonschema:"One of list, logs, wait and kill."`
	Job     string  `json:"job,omitempty" jsonschema:"The job's id, for every action but list."`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"For wait: seconds after which to return although the job still runs. The default is 60."`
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
		return &jobsOutput{Jobs: jobs}, nil
	}
	if !slices.ContainsFunc(jobs, func(job runtime.JobInfo) bool { return job.ID == in.Job }) {
		return nil, abi.Errorf(abi.Invalid, "there is no job %.40q", in.Job).WithHint("the action list shows them")
	}

	switch in.Action {
	case "kill":
		_, err = s.runtime.KillJob(ctx, in.Job)
	case "wait":
		waiting, cancel := context.WithTimeout(ctx, seconds(cmp.Or(in.Timeout, 60)))
		defer cancel()
		if _, err = s.runtime.WaitJob(waiting, in.Job); errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	limit, err := s.maxBytes()
	if err != nil {
		return nil, err
	}
	var log strings.Builder
	job, err := s.runtime.JobLog(ctx, in.Job, &log, false)
	output := log.String()
	if over := len(output) - limit; over > 0 {
		output = fmt.Sprintf("[... %d bytes left out ...]\n%s", over, output[over:])
	}
	if job.Masked {
		s.masked.remember(output)
	}
	return &jobsOutput{Jobs: []runtime.JobInfo{job}, Output: output}, err
}
