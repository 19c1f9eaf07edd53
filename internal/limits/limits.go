// Package limits keeps a jail within its memory and its number of processes.
//
// A [Watcher] outside the jail measures what the jail uses, more often the closer that is to a limit, and kills
// the largest process or command when a limit is passed. That needs no privilege, so it holds for every user and
// for both kinds of jail. The kernel stops what is too fast for it, where it can be asked to: through a cgroup,
// if the user has been delegated one, and through RLIMIT_NPROC, which does not bind root.
//
// Address space is never limited. Go and Java reserve far more of it than they use.
//
// Without a cgroup, a jail can be over its memory between two measurements, and these are not counted: the kernel's
// own memory (pipes, sockets), files on a tmpfs other than the jail's /dev/shm, and shared pages that no process
// has open or mapped.
//
// No cgroup is made in version 1, nor one that would escape a limit on hermbox's own. In a cgroup, files on a tmpfs
// count too, and if they alone fill it the jail may be restarted.
package limits

import "fmt"

// Limits apply to all of a jail's processes together. Zero stands for a default that suits the machine.
type Limits struct {
	MemoryMB int
	// Processes counts threads too, as the kernel does.
	Processes int
}

// Below these a shell could not run an ordinary pipeline. Above them the numbers overflow or mean nothing.
const (
	minMemoryMB  = 16
	maxMemoryMB  = 1 << 30
	minProcesses = 8
	maxProcesses = 4_000_000
)

const megabyte = 1 << 20

// Check returns an error that names the setting, if a limit is one that no jail can have.
func (l Limits) Check() error {
	if l.MemoryMB != 0 && (l.MemoryMB < minMemoryMB || l.MemoryMB > maxMemoryMB) {
		return fmt.Errorf("terminal.jail_memory is %d: give megabytes from %d to %d, or 0 for the default",
			l.MemoryMB, minMemoryMB, maxMemoryMB)
	}
	if l.Processes != 0 && (l.Processes < minProcesses || l.Processes > maxProcesses) {
		return fmt.Errorf("terminal.jail_processes is %d: give a number from %d to %d, or 0 for the default",
			l.Processes, minProcesses, maxProcesses)
	}
	return nil
}

// ShmBytes is the size of the jail's /dev/shm. Killing a process frees none of that, so it gets only half of the
// memory, as a machine's own does.
func (l Limits) ShmBytes() int64 { return l.bytes() / 2 }

func (l Limits) bytes() int64 { return int64(l.MemoryMB) * megabyte }
