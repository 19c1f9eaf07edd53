package limits

import (
	"fmt"
	"slices"
)

// maxNotices bounds what piles up between two commands, when something in the background fails again and again.
const maxNotices = 4

// tell keeps a notice for the next command to end.
func (w *Watcher) tell(format string, args ...any) {
	notice := fmt.Sprintf(format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.notices) < maxNotices && !slices.Contains(w.notices, notice) {
		w.notices = append(w.notices, notice)
	}
}

func (w *Watcher) tellOfMemory(outcome string) {
	w.tell("the jail reached its memory limit of %d MB, so %s. "+
		"Use less at once (fewer parallel jobs, no idle servers, nothing large in /dev/shm), "+
		"or ask the user to raise terminal.jail_memory", w.limits.Load().MemoryMB, outcome)
}

func (w *Watcher) tellOfProcesses(outcome string) {
	w.tell("the jail passed its limit of %d processes and threads, so %s. Run fewer at once, "+
		"or ask the user to raise terminal.jail_processes", w.limits.Load().Processes, outcome)
}

func (w *Watcher) tellOfFullShm() {
	w.tell("/dev/shm is full: it holds half of the jail's memory limit of %d MB. Delete files there or use /tmp, "+
		"or ask the user to raise terminal.jail_memory", w.limits.Load().MemoryMB)
}

func wereKilled(count int64) string {
	if count == 1 {
		return "its largest process was killed"
	}
	return fmt.Sprintf("its %d largest processes were killed", count)
}

func wasKilled(h holder) string {
	return fmt.Sprintf("its largest process was killed (%q, %d MB)", h.name, h.bytes/megabyte)
}
