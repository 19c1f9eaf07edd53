package limits

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A process is one of the jail's, as it was when last read.
type process struct {
	pid, parent, group, session int
	name                        string
	threads                     int
	// dir is where in /proc its memory and files are found.
	dir string
	// private is its memory that no file holds, with all the pages that it has in common with a parent or child.
	private int64
	// shared is the shared memory that it has mapped.
	shared int64
}

// readProcess returns false if the process is gone.
func readProcess(pid int) (process, bool) {
	dir := "/proc/" + strconv.Itoa(pid)
	status := read(dir + "/status")
	number := func(name string) int { return int(firstNumber(field(status, name))) }
	p := process{
		pid: pid, parent: number("PPid:"), group: number("NSpgid:"), session: number("NSsid:"),
		name: field(status, "Name:"), threads: number("Threads:"), dir: dir,
	}
	// A process shows no memory once its first thread has ended, but its other threads do.
	if p.threads > 1 && strings.HasPrefix(field(status, "State:"), "Z") {
		if tasks, _ := os.ReadDir(dir + "/task"); len(tasks) > 1 {
			other := tasks[0].Name()
			if other == strconv.Itoa(pid) {
				other = tasks[1].Name()
			}
			p.dir = dir + "/task/" + other
			status = read(p.dir + "/status")
		}
	}
	p.private = bytesIn(status, "RssAnon:", "VmSwap:")
	p.shared = bytesIn(status, "RssShmem:")
	return p, p.threads > 0
}

// kill ends the process, and waits up to a second for its memory to be freed. It returns false if the process had
// ended already. The watcher is not confined, so it makes sure that the pid has not passed to a stranger.
func (p process) kill() bool {
	pidfd, err := unix.PidfdOpen(p.pid, 0)
	if err == nil {
		defer unix.Close(pidfd)
	}
	if now, ok := readProcess(p.pid); !ok || now.session != p.session {
		return false
	}
	if err != nil { // some containers forbid pidfds
		return unix.Kill(p.pid, unix.SIGKILL) == nil
	}
	if unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) != nil {
		return false
	}
	for ended := []unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}; ; {
		if _, err := unix.Poll(ended, 1000); !errors.Is(err, unix.EINTR) {
			return true
		}
	}
}

// borrowsMemory reports whether the process is between vfork and exec, and so shows its parent's memory as its own.
func (p process) borrowsMemory() bool {
	const compareMemory = 1 // KCMP_VM
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(p.pid), uintptr(p.parent), compareMemory, 0, 0, 0)
	return errno == 0 && order == 0
}

func countThreads(processes []process) (n int) {
	for _, p := range processes {
		n += p.threads
	}
	return n
}

// byCommand groups processes by the command that started them. Each command is a session, which its orphans stay
// in. A child that has started a session of its own is counted with its parent.
func byCommand(processes []process) (commands [][]process) {
	byPid := make(map[int]process, len(processes))
	for _, p := range processes {
		byPid[p.pid] = p
	}
	index := map[int]int{} // by session
	for _, p := range processes {
		top := p
		for range processes { // bounded, since reused pids can make a cycle
			parent, ok := byPid[top.parent]
			if !ok {
				break
			}
			top = parent
		}
		i, ok := index[top.session]
		if !ok {
			i, index[top.session] = len(commands), len(commands)
			commands = append(commands, nil)
		}
		commands[i] = append(commands[i], p)
	}
	return commands
}

// commonestName names the program that has the most threads among the processes.
func commonestName(processes []process) (name string) {
	threads := map[string]int{}
	for _, p := range processes {
		threads[p.name] += p.threads
		if threads[p.name] > threads[name] {
			name = p.name
		}
	}
	return name
}
