package protect

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
)

// activity knows when a jail last did anything. inotify does not say who made a change, so a change
// is the user's only if no jail was active around it.
type activity struct {
	jail     Jail
	presence *presence

	running int // commands
	// active is a time after which the jail is known to have been idle, until sampled.
	active, sampled time.Time
	// clocks are the processor times of its processes at sampled.
	clocks map[int]int64
	// fresh shells have waited for a command since they started, with nothing running beside them.
	fresh map[int]bool
	// shells are the processes that the jail was asked to start.
	shells map[int]bool
	// mounted are the folders that no process of the jail can write.
	mounted []string
	// starting is set while the watcher looks at changes from before its time.
	starting bool
	// pending is set if the presence says that changes are waiting to be judged.
	pending bool
}

func newActivity(scope Scope, jail Jail) (*activity, error) {
	p, err := scope.Store.announce(scope)
	if err != nil {
		return nil, err
	}
	a := &activity{jail: jail, presence: p, fresh: map[int]bool{}, shells: map[int]bool{}}
	a.clocks, a.sampled = a.readClocks(), time.Now()
	return a, nil
}

func (a *activity) admit(pid int) {
	maps.DeleteFunc(a.shells, func(shell int, _ bool) bool { return unix.Kill(shell, 0) != nil })
	a.shells[pid] = true
	if a.running == 0 {
		a.fresh[pid] = true
	}
}

func (a *activity) begin() error {
	a.running++
	a.active = time.Now()
	clear(a.fresh)
	if err := a.publish(false); err != nil {
		a.running--
		return err
	}
	return nil
}

func (a *activity) end() {
	a.running = max(a.running-1, 0)
	a.clocks = a.readClocks()
	a.active = time.Now()
	a.sampled = a.active
}

func (a *activity) hasProcesses() bool { return a.running > 0 || len(a.clocks) > 0 }

// sample notes whether any process has run, come or gone since the last sample.
func (a *activity) sample() {
	a.sampled = time.Now() // first, since what is done from now on may not be in the clocks
	clocks := a.readClocks()
	// A command whose processes cannot be seen may be doing anything.
	if !maps.Equal(clocks, a.clocks) || a.running > 0 && len(clocks) == 0 {
		a.active = time.Now()
		clear(a.fresh) // that process may have taken one over
	}
	a.clocks = clocks
}

func (a *activity) readClocks() map[int]int64 {
	var clocks map[int]int64
	for _, pid := range a.jail.Processes() {
		// Before version 5.2, bash forks to wait for its script.
		if _, isOld := a.clocks[pid]; a.fresh[pid] || !isOld && len(a.fresh) > 0 && a.fresh[parentOf(pid)] {
			a.fresh[pid] = true
			continue
		}
		if clocks == nil {
			clocks = map[int]int64{}
		}
		// This is clock_getcpuclockid(3). The clock counts nanoseconds, over all threads.
		var used unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &used) // a process that has gone reads as zero
		clocks[pid] = used.Nano()
	}
	return clocks
}

// countOrphans counts the processes that have outlived their parents, as of the last sample.
func (a *activity) countOrphans() (count int) {
	for pid := range a.clocks {
		if a.shells[pid] {
			continue
		}
		parent := parentOf(pid)
		_, inJail := a.clocks[parent]
		// One that has just ended may have left a child, unless it was a command's.
		if !inJail && !a.shells[parent] && (parent != 0 || a.running == 0) {
			count++
		}
	}
	return count
}

// ranSince goes by the last sample.
func (a *activity) ranSince(t time.Time) bool {
	return !a.active.IsZero() && !a.active.Before(t)
}

// mayHaveChanged must be called after the changed file has been read.
func (a *activity) mayHaveChanged(path string, since time.Time) bool {
	if a.starting || paths.WithinAny(path, a.mounted) {
		return false
	}
	if a.ranSince(since) {
		return true
	}
	// A clock is brought up to date only when its thread stops, or at the kernel's next tick.
	if slices.ContainsFunc(slices.Collect(maps.Keys(a.clocks)), isRunning) {
		a.active = time.Now()
	}
	a.sample()
	return a.ranSince(since)
}

func isRunning(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is sound
	return slices.ContainsFunc(threads, func(file string) bool {
		state, _ := readStat(file)
		return state == "R"
	})
}

func parentOf(pid int) int {
	_, parent := readStat(fmt.Sprintf("/proc/%d/stat", pid))
	return parent
}

// readStat returns zero values for a task that has gone.
func readStat(file string) (state string, parent int) {
	stat, _ := os.ReadFile(file)
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return state, parent
}

// folderVanished is told of each folder that has left its path, taking any mount along.
func (a *activity) folderVanished(path string) {
	before := len(a.mounted)
	a.mounted = slices.DeleteFunc(a.mounted, func(dir string) bool { return paths.Within(dir, path) })
	if len(a.mounted) < before {
		// Other watchers then wait for this one's verdict on the rest.
		a.presence.MountsHold, a.pending = false, true
	}
}

// publish tells other watchers, and the next one if this one is killed.
func (a *activity) publish(pending bool) error {
	a.pending = pending
	p := a.presence
	p.Busy, p.Background = a.running > 0 || pending, 0
	if len(a.clocks) > 0 {
		p.Background = uint8(min(1+a.countOrphans(), math.MaxUint8))
	}
	p.Sampled = a.sampled.UnixNano()
	if !a.active.IsZero() {
		p.Active = a.active.UnixNano()
	}
	return p.write()
}

func (a *activity) close() { a.presence.withdraw() }
