package limits

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// reduceProcesses kills the commands that have the most threads, until the rest are within the limit. Refusing new
// processes would not do: a jail that stayed full could not run the command that tidies it.
func (w *Watcher) reduceProcesses(processes []process) {
	w.acting.Lock()
	defer w.acting.Unlock()
	commands := byCommand(processes)
	slices.SortStableFunc(commands, func(a, b []process) int { return cmp.Compare(countThreads(b), countThreads(a)) })

	excess := countThreads(processes) - w.limits.Load().Processes
	for _, command := range commands {
		if excess <= 0 {
			return
		}
		threads := countThreads(command)
		largest := slices.MaxFunc(command, func(a, b process) int { return cmp.Compare(a.threads, b.threads) })
		if largest.threads > 1 && largest.threads > threads/2 {
			excess -= largest.threads
			largest.kill() // if it has ended by itself, that was at the kernel's limit or near it
			w.tellOfProcesses(fmt.Sprintf("%q was killed, which had %d threads", largest.name, largest.threads))
			continue
		}
		excess -= threads
		w.killGroups(command)
		w.tellOfProcesses(fmt.Sprintf("the command that had the most was killed (%d, mainly %q)",
			threads, commonestName(command)))
	}
}

// killGroups kills whole process groups, since that also reaches the children born since the processes were listed.
func (w *Watcher) killGroups(processes []process) {
	killed := map[int]bool{}
	for _, p := range processes {
		// To kill, 0 and -1 are not groups but this process's own, and everybody.
		if p.group > 1 && !killed[p.group] {
			killed[p.group] = true
			_ = unix.Kill(-p.group, unix.SIGKILL) // it may have ended
		}
		w.dying[p.pid] = p.session
	}
}

// reduceMemory kills the largest processes, until the rest are within the limit.
func (w *Watcher) reduceMemory(u usage) {
	w.acting.Lock()
	defer w.acting.Unlock()
	excess := u.total - w.limits.Load().bytes() - w.removeSegments()
	var killed []holder
	for _, h := range u.holders {
		if excess <= 0 {
			break
		}
		excess -= h.bytes
		if h.kill() {
			killed = append(killed, h)
		}
	}
	switch len(killed) {
	case 0:
		return
	case 1:
		w.tellOfMemory(wasKilled(killed[0]))
	default:
		w.tellOfMemory(wereKilled(int64(len(killed))))
	}
	w.removeSegments() // those that the victims had attached
}

// noteKernelKills tells of what the kernel has done at the limit of the jail's cgroup.
func (w *Watcher) noteKernelKills() {
	if w.cgroup == nil {
		return
	}
	if count := w.cgroup.newKills(); count > 0 {
		w.tellOfMemory(wereKilled(count))
		w.removeSegments()
	}
}

// removeSegments frees the System V segments that no process has attached, if they are much of the jail's memory,
// and returns their size. No killing would free them.
func (w *Watcher) removeSegments() int64 {
	if w.jail.askSegments(countUnattached) < w.limits.Load().bytes()/4 {
		return 0
	}
	size := w.jail.askSegments(removeUnattached)
	w.tellOfMemory(fmt.Sprintf("%d MB of System V shared memory that no process had attached was removed",
		size/megabyte))
	return size
}
