package limits

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A build runs a compiler for each processor, and each Go, Java or Chromium process has dozens of threads.
const (
	defaultProcesses      = 8192
	processesPerProcessor = 256
)

// Resolved returns the limits with each zero replaced by this machine's default.
func (l Limits) Resolved() Limits {
	if l.MemoryMB != 0 && l.Processes != 0 {
		return l
	}
	return l.resolvedOn(thisMachine())
}

// Describe says in a line what the limits are here, and what holds a jail to them.
func Describe(l Limits) string {
	l = l.Resolved()
	means := "measured by hermbox, as no cgroup is delegated to you"
	if delegated(ownCgroups()) != "" {
		means = "in a cgroup"
	}
	return fmt.Sprintf("%d MB of memory and %d processes, %s", l.MemoryMB, l.Processes, means)
}

// A machine is what this process and its children could use at most.
type machine struct {
	memory, tasks int64
	processors    int
}

// resolvedOn leaves a quarter of the machine to everything else.
func (l Limits) resolvedOn(m machine) Limits {
	if l.MemoryMB == 0 {
		l.MemoryMB = int(max(m.memory/megabyte*3/4, minMemoryMB))
	}
	if l.Processes == 0 {
		wanted := max(defaultProcesses, processesPerProcessor*m.processors)
		l.Processes = max(min(wanted, int(m.tasks*3/4)), minProcesses)
	}
	return l
}

func thisMachine() machine {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	m := machine{
		memory:     int64(info.Totalram) * int64(info.Unit),
		tasks:      lowest(maxProcesses, "/proc/sys/kernel/threads-max", "/proc/sys/kernel/pid_max"),
		processors: runtime.NumCPU(),
	}
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &own) == nil {
		m.tasks = int64(min(uint64(m.tasks), own.Cur))
	}
	for _, dir := range enclosingCgroups("memory") {
		m.memory = lowest(m.memory, dir+"/memory.max", dir+"/memory.high", dir+"/memory.limit_in_bytes")
	}
	for _, dir := range enclosingCgroups("pids") {
		m.tasks = lowest(m.tasks, dir+"/pids.max")
	}
	return m
}

// lowest returns the least of n and the numbers in those of the files that hold one.
func lowest(n int64, files ...string) int64 {
	for _, file := range files {
		if value, err := strconv.ParseInt(strings.TrimSpace(read(file)), 10, 64); err == nil {
			n = min(n, value)
		}
	}
	return n
}

// tasksOnMachine counts the threads of every user.
func tasksOnMachine() int {
	_, after, _ := strings.Cut(read("/proc/loadavg"), "/")
	return int(firstNumber(after))
}

// read returns a file of /proc or /sys, or nothing if it cannot. Processes end at any time, and kernels differ in
// which files they have.
func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// field returns the rest of the line that starts with name.
func field(text, name string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// firstNumber returns the first word of text as a number, or zero.
func firstNumber(text string) int64 {
	for word := range strings.FieldsSeq(text) {
		n, _ := strconv.ParseInt(word, 10, 64)
		return n
	}
	return 0
}

// bytesIn adds up fields that are given in kilobytes.
func bytesIn(text string, names ...string) (sum int64) {
	for _, name := range names {
		sum += firstNumber(field(text, name)) << 10
	}
	return sum
}
