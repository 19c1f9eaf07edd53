package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Jail is what a [Watcher] must know of one. Pids are those outside it.
type Jail struct {
	// Keeper starts the commands, each in a session of its own. It is neither counted nor killed.
	Keeper int
	// Processes lists the keeper's descendants.
	Processes func() []int
	// UserNamespace is whether the jail has its own, in which RLIMIT_NPROC counts only the jail's processes.
	UserNamespace bool
	// Shm is the jail's own /dev/shm, if it has one.
	Shm *os.File
	// Segments has a request carried out in the jail's own IPC namespace, if it has one. A failure gives zero.
	Segments func(SegmentRequest) int64
}

// The kernel's limits on processes lie above the jail's, so that the watcher sees that being passed and can say so.
const (
	// kernelMargin also leaves room for the keeper's threads.
	kernelMargin = 128
	// otherProgramsMargin is added where RLIMIT_NPROC counts all that the user runs.
	otherProgramsMargin = 4096
)

// The next check comes before a limit could be reached at these speeds.
const (
	bytesPerMillisecond   = 8 * megabyte
	threadsPerMillisecond = 20
)

// The bounds on the pause between two checks.
const (
	shortestPause     = 5 * time.Millisecond
	shortestIdlePause = 100 * time.Millisecond // while no command runs
	longestPause      = time.Second
	// A check that is slow is followed by a pause this many times as long, up to longestRest.
	restFactor  = 10
	longestRest = 250 * time.Millisecond
	// A jail that seems asleep is still checked now and then, since a list can miss a process that changes its parent.
	longestSkip = 3 * time.Second
)

// A Watcher holds one jail to its limits. It is safe for concurrent use.
type Watcher struct {
	limits atomic.Pointer[Limits]
	jail   Jail
	cgroup *cgroup // or nil

	// acting is held from the decision to kill until its notice is kept, so that the victim's result has the notice.
	acting sync.Mutex
	// dying has the sessions, by pid, of the processes that were killed for their number and no longer count.
	dying map[int]int

	// activity lets checks be skipped while the jail sleeps. stale is set by what it cannot see.
	activity activity
	stale    atomic.Bool

	mu         sync.Mutex
	running    int // commands
	notices    []string
	shmWasFull bool
	timer      *time.Timer
	checked    time.Time     // when the last check ended
	pause      time.Duration // that it asked for

	stop, stopped chan struct{}
}

// Watch starts to watch a jail whose keeper has not yet started anything.
func Watch(l Limits, jail Jail) *Watcher {
	l = l.Resolved()
	w := &Watcher{
		jail: jail, cgroup: newCgroup(jail.Keeper, l), checked: time.Now(), pause: l.pauseAt(0, 0),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	w.limits.Store(&l)
	w.stale.Store(true)
	w.timer = time.NewTimer(w.pause)
	go w.run()
	return w
}

// Set changes the limits, for the processes that already run too.
func (w *Watcher) Set(l Limits) error {
	l = l.Resolved()
	if w.cgroup != nil {
		if err := w.cgroup.limit(l); err != nil {
			return fmt.Errorf("changing the jail's limits: %w", err)
		}
	}
	w.limits.Store(&l)
	w.stale.Store(true)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Reset(0)
	return nil
}

// Admit must be called for each shell that the keeper starts, before that is given a command. It sets what the
// shell's children inherit, and the keeper must not have.
func (w *Watcher) Admit(pid int) error {
	w.stale.Store(true)
	most := w.limits.Load().Processes + kernelMargin
	if !w.jail.UserNamespace {
		most += tasksOnMachine() + otherProgramsMargin
	}
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_NPROC, nil, &limit)
	if err == nil {
		limit.Cur, limit.Max = min(limit.Cur, uint64(most)), min(limit.Max, uint64(most))
		err = unix.Prlimit(pid, unix.RLIMIT_NPROC, &limit, nil)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("limiting a command's processes: %w", err)
	}
	offerToOOMKiller(pid)
	return nil
}

// offerToOOMKiller makes the kernel kill commands before the keeper, and before the user's other programs. The limits
// hold without it, so a machine that forbids it is no reason to refuse a command.
func offerToOOMKiller(pid int) {
	const first = 1000
	path := fmt.Sprintf("/proc/%d/oom_score_adj", pid)
	// Until its exec is complete, a child of the untraceable keeper has files that belong to root.
	for pause := 20 * time.Microsecond; pause < 100*time.Millisecond; pause *= 2 {
		if err := writeNumber(path, first); !errors.Is(err, fs.ErrPermission) {
			return
		}
		time.Sleep(pause)
	}
}

// Begin says that a command has started.
func (w *Watcher) Begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running++
	if w.running == 1 && w.pause < shortestIdlePause {
		w.timer.Reset(max(time.Until(w.checked.Add(w.pause)), shortestPause))
	}
}

// End says that a command has ended, and returns the notices since the last one did.
func (w *Watcher) End() []string {
	w.acting.Lock()
	w.noteKernelKills()
	w.acting.Unlock()

	_, full := w.shmUse()
	w.mu.Lock()
	filled := full && !w.shmWasFull
	w.shmWasFull = full
	w.mu.Unlock()
	if filled {
		w.tellOfFullShm()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.running--
	notices := w.notices
	w.notices = nil
	return notices
}

// Close ends the watch. Call it after the jail's processes have been killed, so that its cgroup can be removed.
func (w *Watcher) Close() error {
	close(w.stop)
	<-w.stopped
	if w.cgroup == nil {
		return nil
	}
	return w.cgroup.remove()
}

func (w *Watcher) run() {
	defer close(w.stopped)
	var wanted time.Duration
	var lastCheck time.Time
	for {
		select {
		case <-w.stop:
			return
		case <-w.timer.C:
		}
		began := time.Now()
		stale, ran := w.stale.Swap(false), w.activity.sample()
		if stale || ran || began.Sub(lastCheck) > longestSkip {
			wanted, lastCheck = w.check(), began
		}
		if wanted == 0 {
			w.stale.Store(true)
			w.schedule(shortestPause)
			continue
		}
		w.schedule(max(wanted, min(restFactor*time.Since(began), longestRest)))
	}
}

func (w *Watcher) schedule(pause time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checked, w.pause = time.Now(), pause
	if w.running == 0 {
		pause = max(pause, shortestIdlePause)
	}
	w.timer.Reset(pause)
}

// check brings the jail back within its limits, and returns how long it can be left alone: not at all if it was
// over one.
func (w *Watcher) check() time.Duration {
	w.acting.Lock()
	w.noteKernelKills()
	w.acting.Unlock()

	l, processes := *w.limits.Load(), w.list()
	threads := countThreads(processes)
	if threads > l.Processes {
		w.reduceProcesses(processes)
		return 0
	}
	memory := w.memoryAtMost(processes, l.bytes())
	if memory > l.bytes() {
		// A measurement takes time, in which memory can pass from one process to another and be counted twice.
		if again := w.measure(processes); again.total > l.bytes() {
			w.reduceMemory(again)
		}
		return 0
	}
	return l.pauseAt(memory, threads)
}

func (l Limits) pauseAt(memory int64, threads int) time.Duration {
	milliseconds := min(
		(l.bytes()-memory)/bytesPerMillisecond,
		int64(l.Processes-threads)/threadsPerMillisecond,
		longestPause.Milliseconds())
	return max(time.Duration(milliseconds)*time.Millisecond, shortestPause)
}

// list returns the processes that count.
func (w *Watcher) list() (processes []process) {
	keeperSession, _ := unix.Getsid(w.jail.Keeper) // without a keeper the list is empty
	stillDying := map[int]int{}
	w.activity.pids = w.jail.Processes()
	for _, pid := range w.activity.pids {
		p, ok := readProcess(pid)
		// A new shell is in the keeper's session for a moment.
		if !ok || p.session == keeperSession {
			continue
		}
		if session, ok := w.dying[pid]; ok && session == p.session {
			stillDying[pid] = session
			_ = unix.Kill(pid, unix.SIGKILL) // in case it changed its group in time
			continue
		}
		processes = append(processes, p)
	}
	w.dying = stillDying
	return processes
}
