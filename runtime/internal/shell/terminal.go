package shell

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/console"
)

//go:embed terminal.bash
var terminalScript string

// terminalNeeds explains what [Job.PrepareForTerminal] finds missing.
var terminalNeeds = map[string]struct{ cause, hint string }{
	"ptmx": {
		"commands in this sandbox may not make a terminal",
		"give it /dev/ptmx and /dev/pts, or start the job without a terminal",
	},
	"programs": {
		"the sandbox lacks the programs that make a terminal",
		"install mkfifo, stty and tty there, and util-linux's script or python3",
	},
}

func (j Job) terminalCommand(more map[string]string, format string, args ...any) string {
	return j.command(more, compact(terminalScript)+fmt.Sprintf(format, args...))
}

// A Terminal is what a job is to run on.
type Terminal struct {
	// Name is its type, for TERM.
	Name string
	Size console.Size
	// Given says that the sandbox does not make it: [Call.Files] has its master and its slave.
	Given bool
}

// PrepareForTerminal is [Job.Prepare], provided that the sandbox has what a terminal needs.
func (j Job) PrepareForTerminal(t Terminal) string {
	return j.terminalCommand(map[string]string{"given": strconv.FormatBool(t.Given)}, "prepare_terminal")
}

// StartOnTerminal is [Job.Start] on a pseudo-terminal.
func (j Job) StartOnTerminal(text string, state State, timeout time.Duration, t Terminal) string {
	variables := startVariables(text, state, timeout)
	variables["term"], variables["size"], variables["given"] = t.Name, sttySize(t.Size), strconv.FormatBool(t.Given)
	return j.terminalCommand(variables, "start_job")
}

func sttySize(size console.Size) string {
	return fmt.Sprintf("rows %d cols %d", size.Rows, size.Columns)
}

// Resize returns the command that changes the terminal's size.
func (j Job) Resize(size console.Size) string {
	return j.terminalCommand(nil, "resize_terminal %s", sttySize(size))
}

// Type returns the command that types its own input, and fails if it cannot.
func (j Job) Type() string { return j.terminalCommand(nil, "type_keys") }

// Follow returns the command that prints a line with an offset, which is past the one asked for if that
// much was dropped, and then the log from there on as it grows. It may end before the time has passed.
func (j Job) Follow(offset int64, atMost time.Duration) string {
	return j.terminalCommand(nil, "follow_log %d %.0f", offset, atMost.Seconds())
}

// Measure returns the command that reports the length of the log, for [ParseTerminalReport].
func (j Job) Measure() string { return j.terminalCommand(nil, "describe_terminal") }

// Describe returns the command that reports all of a [TerminalReport].
func (j Job) Describe() string { return j.terminalCommand(nil, "describe_terminal all") }

// A TerminalReport is the state of a job's terminal.
type TerminalReport struct {
	// Printed is the length of all the output so far.
	Printed int64
	// Canonical says that the kernel collects and edits each line, and Echo that it shows what is typed.
	Canonical, Echo bool
	// Processes is empty if they cannot be seen.
	Processes []Process
}

// A Process is one of a job's.
type Process struct {
	ID, Parent string
	// Foreground says that it is in the group that may read the terminal.
	Foreground bool
	// Args are its first words.
	Args []string
}

// ParseTerminalReport reads the output of [Job.Describe] or [Job.Measure].
func ParseTerminalReport(output []byte) (report TerminalReport, err error) {
	printed, rest, _ := strings.Cut(string(output), "\n")
	if printed == "cut" {
		return report, abi.Errorf(abi.Unreachable, "the job's screen is out of date: its output was removed from "+
			"the sandbox's disk, or could not be written to it").WithHint("kill the job, and start it again")
	}
	if report.Printed, err = strconv.ParseInt(printed, 10, 62); err != nil {
		return report, abi.Errorf(abi.Internal, "the sandbox's report on the terminal makes no sense: %.80q", output)
	}
	line, rest, _ := strings.Cut(rest, "\n")
	modes := strings.Fields(line)
	report.Canonical, report.Echo = slices.Contains(modes, "icanon"), slices.Contains(modes, "echo")
	for line := range strings.Lines(rest) {
		if f := strings.Fields(line); len(f) > 4 && len(modes) > 0 {
			report.Processes = append(report.Processes, Process{f[0], f[1], f[2] == f[3], f[4:]})
		}
	}
	return report, nil
}
