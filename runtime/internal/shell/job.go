package shell

import (
	"bytes"
	_ "embed"
	"fmt"
	"math"
	"os"
	"path/filepath"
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
	// OnTerminal is set for a job that is started with [Job.StartOnTerminal].
	OnTerminal bool `json:"on_terminal,omitempty"`
	// Elsewhere tells the commands that the job runs in another jail of the sandbox, where they
	// cannot see it.
	Elsewhere bool `json:"-"`
}

// The states of a job.
const (
	JobRunning  = "running"
	JobExited   = "exited"
	JobKilled   = "killed"
	JobTimedOut = "timeout"
	// JobLost is a job that ended unobserved, as when its sandbox was stopped.
	JobLost = "lost"
	// JobNotStarted is a job that was prepared, and now never will be started.
	JobNotStarted = "not_started"
)

func (j Job) command(more map[string]string, text string) string {
	kind := "plain"
	if j.OnTerminal {
		kind = "terminal"
	}
	var b strings.Builder
	for _, variables := range []map[string]string{more, {
		"tag": j.Tag, "job": string(j.Dir), "birth": j.Birth, "elsewhere": strconv.FormatBool(j.Elsewhere),
		"supervisor": strconv.Itoa(j.Supervisor), "shell": strconv.Itoa(j.Shell), "kind": kind,
	}} {
		for name, value := range variables {
			b.WriteString("__hermbox_" + name + "=" + shellword.Quote(value) + "\n")
		}
	}
	return b.String() + compact(killScript) + compact(jobScript) + text
}

// Prepare returns the command that makes the job's directory. It starts nothing.
func (j Job) Prepare() string { return j.command(nil, "prepare_job") }

// Prepared takes the directory from the output of [Job.Prepare].
func (j *Job) Prepared(dir string) error {
	if lacking, ok := terminalNeeds[dir]; ok {
		return abi.Errorf(abi.Unsupported, "the job was not started, because %s", lacking.cause).
			WithHint("%s", lacking.hint)
	}
	if !strings.HasPrefix(dir, "/") || !strings.HasSuffix(dir, "/.hermbox-job."+j.Tag) || len(dir) > 4096 {
		return abi.Errorf(abi.Unsupported, "the job was not started, because the sandbox has no room for its output").
			WithHint("make space in one of $HOME, $TMPDIR, /var/tmp, /tmp and /dev/shm there")
	}
	j.Dir = Bytes(dir)
	return nil
}

// Start returns the command that starts text and reports the job's state. It has a session's
// state, and the directory and environment of the command itself. A zero timeout is none.
func (j Job) Start(text string, state State, timeout time.Duration) string {
	return j.command(startVariables(text, state, timeout), "start_job")
}

func startVariables(text string, state State, timeout time.Duration) map[string]string {
	return map[string]string{
		"launcher": localLauncher,
		"script":   script("", Call{Text: text, State: state}),
		"seconds":  fmt.Sprintf("%.0f", math.Ceil(timeout.Seconds())),
	}
}

// Poll returns the command that reports the job's state. Like those below, it cancels a
// start that has not happened yet.
func (j Job) Poll() string { return j.command(nil, "job_state") }

// Read returns the command that reports its state, and some of its output from an offset.
func (j Job) Read(offset int64) string { return j.command(nil, fmt.Sprint("read_job ", offset)) }

// Kill returns the command that ends it, and reports its state.
func (j Job) Kill() string { return j.command(nil, "kill_job") }

// KillHere ends a job on this machine from outside its jail. Its shell's pid is the jail's own
// number for it, and the job can forge that, so only processes with the job's tag are candidates.
func (j Job) KillHere() error {
	const text = `leader=none
		for file in $(grep -las "HERMBOX_CALL=$1" /proc/[0-9]*/environ); do
			grep -qs "^NSpid:.*[[:blank:]]$2\$" "${file%/*}/status" && leader=${file//[^0-9]}
		done
		end_command "$1" "$leader"`
	return runKiller(text, j.Tag, j.Shell)
}

// RunsHere reports whether the supervisor in a report runs on this machine, in any pid namespace.
func (r JobReport) RunsHere() bool {
	const birthField = 19 // after the name
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range stats {
		stat, _ := os.ReadFile(file) // it may have ended
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) <= birthField || fields[birthField] != r.Birth || fields[0] == "Z" {
			continue
		}
		status, _ := os.ReadFile(filepath.Dir(file) + "/status")
		for line := range strings.Lines(string(status)) {
			if strings.HasPrefix(line, "NSpid:") && strings.HasSuffix(line, fmt.Sprintf("\t%d\n", r.Supervisor)) {
				return true
			}
		}
	}
	return false
}

// Await returns the command that waits a moment for the job's end, and reports its state.
func (j Job) Await() string { return j.command(nil, "await_job") }

// DoneFile returns the path in the sandbox that appears when the job has ended.
func (j Job) DoneFile() string { return string(j.Dir) + "/done" }

// Remove returns the command that deletes its log.
func (j Job) Remove() string { return "rm -rf -- " + shellword.Quote(string(j.Dir)) }

// A JobReport is what a job's commands print.
type JobReport struct {
	State    string
	ExitCode int
	// Full says that output was lost for want of space.
	Full bool
	// Supervisor, Birth and Shell are for the [Job]. Supervisor is zero if there is no sign of a start.
	Supervisor, Shell int
	Birth             string
	// Output begins at Offset, which is past the one asked for if that much was dropped.
	Offset int64
	Output []byte
}

// ParseJobReport reads the output of a command that reports a job's state.
func ParseJobReport(output []byte) (report JobReport, err error) {
	first, rest, _ := bytes.Cut(output, []byte("\n"))
	_, err = fmt.Sscanf(string(first), "%s %d %t %d %20s %d",
		&report.State, &report.ExitCode, &report.Full, &report.Supervisor, &report.Birth, &report.Shell)
	if offset, data, ok := bytes.Cut(rest, []byte("\n")); ok && err == nil {
		report.Offset, err = strconv.ParseInt(string(offset), 10, 62)
		report.Output = data
	}
	known := slices.Contains([]string{JobRunning, JobExited, JobKilled, JobTimedOut, JobLost, JobNotStarted},
		report.State)
	if err != nil || !known || report.ExitCode < 0 || report.ExitCode > 255 {
		return JobReport{}, abi.Errorf(abi.Internal, "the sandbox's report on the job makes no sense: %.80q", output)
	}
	return report, nil
}
