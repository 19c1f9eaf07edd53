package limits

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// memoryAtMost returns a bound on the jail's memory. It takes more trouble the closer that is to the limit, and is
// exact above it.
func (w *Watcher) memoryAtMost(processes []process, limit int64) int64 {
	var private, mapped int64
	for _, p := range processes {
		private += p.private
		mapped += p.shared
	}
	if bound := private + bytesIn(read("/proc/meminfo"), "Shmem:"); bound < limit/2 { // the whole machine's
		return bound
	}
	bound := private + mapped + w.unownedMemory()
	memfds := map[uint64]bool{}
	for _, p := range processes {
		bound += p.openMemfds(memfds)
	}
	if bound <= limit {
		return bound
	}
	return w.measure(processes).total
}

// unownedMemory is what outlasts the jail's processes.
func (w *Watcher) unownedMemory() int64 {
	inShm, _ := w.shmUse()
	// It holds more only if the limit has been lowered since. Then no command could run to empty it.
	return min(inShm, w.limits.Load().ShmBytes()) + w.jail.askSegments(countAll)
}

// A usage is the memory of a jail, with each page counted once. Pages that the kernel can read again from a file
// are not counted, since it takes those back when memory is short.
type usage struct {
	total int64
	// holders has the largest first.
	holders []holder
}

// A holder is a process with its part of the memory.
type holder struct {
	process
	bytes int64
}

// measure walks the page tables of every process, which takes about 10 ms for each gigabyte.
func (w *Watcher) measure(processes []process) usage {
	u := usage{total: w.unownedMemory()}
	memfds := map[uint64]bool{} // by inode
	for _, p := range processes {
		if !p.borrowsMemory() {
			u.holders = append(u.holders, holder{p, p.openMemfds(memfds)})
		}
	}
	for i := range u.holders {
		h := &u.holders[i]
		alone, counted := h.mapped(memfds)
		u.total += h.bytes + alone
		h.bytes += alone + counted
	}
	slices.SortStableFunc(u.holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	return u
}

// openMemfds returns the size of the process's memfds that are not yet in seen, and adds them to it.
func (p process) openMemfds(seen map[uint64]bool) (size int64) {
	files, _ := os.ReadDir(p.dir + "/fd")
	for _, file := range files {
		path := p.dir + "/fd/" + file.Name()
		if target, _ := os.Readlink(path); !strings.HasPrefix(target, "/memfd:") {
			continue
		}
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil && !seen[stat.Ino] {
			seen[stat.Ino] = true
			size += stat.Blocks * 512
		}
	}
	return size
}

// mapped returns the process's share of the pages that it has mapped: those that nothing else accounts for, and
// those that are counted with /dev/shm, the System V segments or the open memfds.
func (p process) mapped(openMemfds map[uint64]bool) (alone, counted int64) {
	rollup := read(p.dir + "/smaps_rollup")
	if rollup == "" {
		// It has ended, or has made itself untraceable. Then the rough figures must do.
		now, _ := readProcess(p.pid)
		return now.private + now.shared, 0
	}
	private, shared := bytesIn(rollup, "Pss_Anon:", "SwapPss:"), bytesIn(rollup, "Pss_Shmem:")
	if shared == 0 {
		return private, 0
	}
	unnamed := min(shared, unnamedSharedMemory(read(p.dir+"/smaps"), openMemfds))
	return private + unnamed, shared - unnamed
}

// unnamedSharedMemory adds up the shared mappings that exist only as mappings.
func unnamedSharedMemory(smaps string, openMemfds map[uint64]bool) (sum int64) {
	counts := false
	for line := range strings.Lines(smaps) {
		if strings.HasPrefix(line, "Pss:") && counts {
			sum += bytesIn(line, "Pss:")
		}
		// A mapping's first line starts with its address, and the others with a capital.
		if line[0] >= 'A' && line[0] <= 'Z' {
			continue
		}
		const inode, name = 4, 5
		words := strings.Fields(line)
		switch {
		case len(words) <= name:
			counts = false
		case strings.HasPrefix(words[name], "/memfd:"):
			counts = !openMemfds[uint64(firstNumber(words[inode]))]
		default:
			counts = words[name] == "/dev/zero" || strings.HasPrefix(words[name], "[anon_shmem:")
		}
	}
	return sum
}

// shmUse returns how much the jail's /dev/shm holds, and whether it is full.
func (w *Watcher) shmUse() (used int64, full bool) {
	var stat unix.Statfs_t
	if w.jail.Shm == nil || unix.Fstatfs(int(w.jail.Shm.Fd()), &stat) != nil {
		return 0, false
	}
	return int64((stat.Blocks - stat.Bfree) * uint64(stat.Bsize)), stat.Bfree == 0
}
