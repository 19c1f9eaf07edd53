package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/tty"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func jobsCommand() *cli.Command {
	return &cli.Command{
		Name:   "jobs",
		Usage:  "follow what exec --background started",
		Action: needsCommand,
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "list jobs, oldest first",
			Description: "Example:\n  hermbox jobs list --json",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes(),
			Action:      withRuntime(listJobs),
		}, {
			Name: "logs", Usage: "print a job's output", ArgsUsage: "JOB",
			Description: "Example:\n  hermbox jobs logs --follow \"$(hermbox exec --background -- make)\"",
			Flags: []cli.Flag{
				&cli.BoolFlag{
					Name:               "follow",
					Aliases:            []string{"f"},
					Usage:              "go on until the job ends",
					DisableDefaultText: true,
				},
				jsonFlag(),
			},
			Before: takes("JOB"),
			Action: withRuntime(showJobLog),
		}, {
			Name: "wait", Usage: "wait for a job, and exit with its status", ArgsUsage: "JOB",
			Description: `The status is 124 if --timeout passes first, which leaves the job running, and 125 if
the job was lost or never started.

Example:
  hermbox jobs wait --timeout 600 job-4xk2m7qa5d`,
			Flags: []cli.Flag{
				&cli.Float64Flag{Name: "timeout", Usage: "give up after `SECONDS`", DefaultText: "never"},
				jsonFlag(),
			},
			Before: takes("JOB"),
			Action: withRuntime(waitForJob),
		}, {
			Name: "kill", Usage: "end a job and all that it started", ArgsUsage: "JOB",
			Description: "Example:\n  hermbox jobs kill job-4xk2m7qa5d",
			Before:      takes("JOB"),
			Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
				_, err := rt.KillJob(c.Context, c.Args().First())
				return err
			}),
		}, screenCommand(), sendCommand(), attachCommand(), keepScreenCommand()},
	}
}

func listJobs(c *cli.Context, rt *runtime.Runtime) error {
	jobs, err := rt.Jobs(c.Context)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(jobs)
	}
	rows := [][]string{{"JOB", "STATE", "BACKEND", "SESSION", "STARTED", "COMMAND"}}
	for _, job := range jobs {
		state := job.State
		if state == "exited" {
			state = fmt.Sprint("exited ", *job.ExitCode)
		}
		rows = append(rows, []string{
			job.ID, state, job.Backend, job.Session, job.Started.Local().Format(time.DateTime),
			plaintext.Cut(job.Command, 80),
		})
	}
	return printTable(rows)
}

func showJobLog(c *cli.Context, rt *runtime.Runtime) error {
	if !c.Bool("json") {
		stdout := tty.Output(os.Stdout)
		job, err := rt.JobLog(c.Context, c.Args().First(), stdout, c.Bool("follow"))
		stdout.Close()
		if job.Masked {
			say("%s", runtime.MaskedNotice)
		}
		if c.Err() != nil {
			return exitError(130)
		}
		return err
	}
	if c.Bool("follow") {
		return usagef(c, "--json prints one object, so it cannot follow; use `jobs wait` first")
	}
	var output strings.Builder
	job, err := rt.JobLog(c.Context, c.Args().First(), &output, false)
	if err != nil {
		return err
	}
	return printJSON(struct {
		runtime.JobInfo
		Output string `json:"output"`
	}{job, output.String()})
}

func waitForJob(c *cli.Context, rt *runtime.Runtime) error {
	timeout, err := timeoutFlag(c)
	if err != nil {
		return err
	}
	ctx := c.Context
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	job, err := rt.WaitJob(ctx, c.Args().First())
	status := exitError(125)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		say("the job is still running")
		status = 124
	case errors.Is(err, context.Canceled):
		status = 130
	case err != nil:
		showError(err)
		return status
	case job.State == "not_started":
		say("the job was never started")
	case job.State == "unknown":
		say("the job's sandbox ended before anyone saw whether the job had started")
	case job.ExitCode == nil:
		say("the job was lost with its sandbox")
	default:
		status = exitError(*job.ExitCode)
	}
	if c.Bool("json") {
		if err := printJSON(job); err != nil {
			return err
		}
	}
	return status
}
