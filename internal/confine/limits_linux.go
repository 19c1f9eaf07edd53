package confine

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/limits"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A limiter is the monitor that holds a jail to its memory and its number of processes.
type limiter struct {
	jail    *jail
	watcher *limits.Watcher // nil until the first access
	current limits.Limits
}

func newLimiter(j *jail) monitor { return &limiter{jail: j} }

func (m *limiter) configure(access backend.Access) error {
	// Looking at a job brings an access of its own, which must not lift the limits of that job.
	if m.watcher != nil && len(access.Workspace) == 0 {
		return nil
	}
	wanted := limits.Limits{MemoryMB: access.MemoryMB, Processes: access.Processes}
	if err := wanted.Check(); err != nil {
		return abi.Errorf(abi.NotConfigured, "%v", err)
	}
	wanted = wanted.Resolved()
	if wanted == m.current {
		return nil
	}
	if err := m.apply(wanted); err != nil {
		return err
	}
	m.current = wanted
	return nil
}

func (m *limiter) apply(l limits.Limits) error {
	watched := limits.Jail{Keeper: m.jail.keeper, Processes: m.jail.processes}
	if m.jail.kind == Full {
		reply, err := m.jail.ask(message{verb: saySizeShm, fields: fields{}.set("bytes", l.ShmBytes())})
		if err != nil {
			return err
		}
		if len(reply.files) != 1 {
			return fmt.Errorf("the jail's /dev/shm cannot be watched: %w", unix.EMFILE)
		}
		watched.Shm = os.NewFile(uintptr(reply.files[0]), "/dev/shm")
		watched.UserNamespace, watched.Segments = true, m.askSegments
	}
	if m.watcher == nil {
		m.watcher = limits.Watch(l, watched)
		return nil
	}
	watched.Shm.Close() // the watcher has one
	return m.watcher.Set(l)
}

func (m *limiter) askSegments(request limits.SegmentRequest) int64 {
	reply, _ := m.jail.ask(message{verb: saySegments, fields: fields{}.set("request", request)}) // else the jail ends
	size, _ := strconv.ParseInt(reply.fields.text("bytes"), 10, 64)
	return size
}

func (m *limiter) admit(pid int) error { return m.watcher.Admit(pid) }
func (m *limiter) end() []string       { return m.watcher.End() }

func (m *limiter) begin() error {
	m.watcher.Begin()
	return nil
}

func (m *limiter) close() {
	if m.watcher != nil {
		_ = m.watcher.Close() // the next jail removes a cgroup that is left
	}
}

// sizeShm bounds a full jail's /dev/shm, and answers with a descriptor of it.
func sizeShm(request message) (message, error) {
	const path = stage + "/dev/shm"
	var now unix.Statfs_t
	if err := unix.Statfs(path, &now); err != nil {
		return message{}, os.NewSyscallError("statfs", err)
	}
	// It cannot be made smaller than its files, and the command that deletes them must be able to run.
	size := max(request.fields.number("bytes"), int(now.Blocks-now.Bfree)*int(now.Bsize))
	const flags = unix.MS_REMOUNT | unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount("", path, "", flags, fmt.Sprint("size=", size)); err != nil {
		return message{}, fmt.Errorf("limiting /dev/shm: %w", err)
	}
	shm, err := openPath(path)
	if err != nil {
		return message{}, err
	}
	return message{files: []int{shm}}, nil
}

// segments counts or removes a full jail's System V shared memory.
func (k *keeper) segments(request message) (message, error) {
	if k.kind != Full {
		return message{}, fmt.Errorf("a %s jail has no segments of its own", k.kind)
	}
	size := limits.SegmentRequest(request.fields.text("request")).CarryOut(stageProc)
	return message{fields: fields{}.set("bytes", size)}, nil
}
