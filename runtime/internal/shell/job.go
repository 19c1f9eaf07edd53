package shell

import (
	"bytes"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/shellword"
)

//go:embed job.bash
var jobScript string

// MaxJobReply bounds the output of any of a job's commands.
const MaxJobReply = 4 << 20

// A Job is a command that runs on by itself. Its methods return commands to run in its
// sandbox, with no session state, and read what they print.
type Job struct {
	Tag        string `json:"tag"`
	Dir        Bytes  `json:"dir"`
	Supervisor int    `json:"supervisor"`
	Birth      string `json:"birth"`
	Shell      int    `json:"shell"`
}

// The states of a job.
const (
	JobRunning  = "running"
	JobExited   = "exited"
	JobKilled   = "killed"
	JobTimedOut = "timeout"
	// JobLost is a job that ended unobserved, as when its sandbox was stopped.
	JobLost = "lost"
)

func (j Job) command(more map[string]string, text string) string {
	var b strings.Builder
	for _, variables := range []map[string]string{more, {
		"tag": j.Tag, "job": string(j.Dir), "birth": j.Birth, "supervisor": strconv.Itoa(j.Supervisor), "shell": strconv.Itoa(j.Shell),
	}} {
		for name, value := range variables {
			b.WriteString("__hermbox_" + name + "=" + shellword.Quote(value) + "\n")
		}
	}
	return b.String() + compact(killScript) + compact(jobScript) + text
}

// Start returns the command that starts text, with a session's state, in the directory
// and environment that the command itself has. A zero timeout is none.
func (j Job) Start(text string, state State, timeout time.Duration) string {
	return j.command(map[string]string{
		"launcher": localLauncher,
		"script":   script("", Call{Text: text, State: state}),
		"seconds":  fmt.Sprintf("%.0f", math.Ceil(timeout.Seconds())),
	}, "start_job")
}

// Started fills the job in from the output of [Job.Start].
func (j *Job) Started(output string) error {
	dir, rest, _ := strings.Cut(output, "\x00")
	j.Dir = Bytes(dir)
	for line := range strings.Lines(rest) {
		// Each line matches one of these, in either order.
		_, _ = fmt.Sscanf(line, "shell %d", &j.Shell)
		_, _ = fmt.Sscanf(line, "supervisor %d %20s", &j.Supervisor, &j.Birth)
	}
	if !strings.Contains(dir, "/hermbox-job.") || len(dir) > 4096 || j.Shell < 2 || j.Supervisor < 2 {
		return abi.Errorf(abi.Unsupported, "the job could not be started").WithHint("the sandbox needs mktemp and a writable temporary directory")
	}
	return nil
}

// Poll returns the command that reports the job's state.
func (j Job) Poll() string { return j.command(nil, "job_state") }

// Read returns the command that reports its state, and some of its output from an offset.
func (j Job) Read(offset int64) string { return j.command(nil, fmt.Sprint("read_job ", offset)) }

// Kill returns the command that ends it, and reports its state.
func (j Job) Kill() string {
	return j.command(nil, `[[ $(job_state) == running* ]] && end_job killed 2>/dev/null
for _ in {1..40}; do [[ $(job_state) == running* ]] || break; sleep 0.05; done; job_state`)
}

// Remove returns the command that deletes its log.
func (j Job) Remove() string { return "rm -rf -- " + shellword.Quote(string(j.Dir)) }

// A JobReport is what a job's commands print.
type JobReport struct {
	State    string
	ExitCode int
	// Full says that output was lost for want of space.
	Full bool
	// Output begins at Offset, which is past the one asked for if that much was dropped.
	Offset int64
	Output []byte
}

// ParseJobReport reads the output of [Job.Poll], [Job.Read] or [Job.Kill].
func ParseJobReport(output []byte) (report JobReport, err error) {
	first, rest, _ := bytes.Cut(output, []byte("\n"))
	_, err = fmt.Sscanf(string(first), "%s %d", &report.State, &report.ExitCode)
	report.Full = bytes.HasSuffix(first, []byte("full"))
	if offset, data, ok := bytes.Cut(rest, []byte("\n")); ok && err == nil {
		report.Offset, err = strconv.ParseInt(string(offset), 10, 62)
		report.Output = data
	}
	known := slices.Contains([]string{JobRunning, JobExited, JobKilled, JobTimedOut, JobLost}, report.State)
	if err != nil || !known || report.ExitCode < 0 || report.ExitCode > 255 {
		return JobReport{}, abi.Errorf(abi.Internal, "the sandbox's report on the job makes no sense: %.80q", output)
	}
	return report, nil
}
