package limits

import (
	"maps"

	"golang.org/x/sys/unix"
)

// An activity tells whether processes have run. One that has not can neither have grown nor have had a child, and
// finding that out takes one system call instead of dozens.
type activity struct {
	// pids must be listed after the last sample, so that a fork in between shows in the next.
	pids  []int
	times map[int]unix.Timespec
}

// sample reports whether any of the processes has run, come or gone since the last sample.
func (a *activity) sample() bool {
	times := make(map[int]unix.Timespec, len(a.pids))
	for _, pid := range a.pids {
		const schedulerTime = 2 // CPUCLOCK_SCHED, as in clock_getcpuclockid
		var used unix.Timespec
		if unix.ClockGettime(^int32(pid)<<3|schedulerTime, &used) != nil {
			a.times = nil
			return true
		}
		times[pid] = used
	}
	same := maps.Equal(times, a.times)
	a.times = times
	return !same
}
