package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// cgroupPrefix is followed by the pid of the process that made the cgroup, and the keeper's.
	cgroupPrefix = "hermbox-jail-"
)

// ownCgroups returns the directory of this process's cgroup in version 2, and then those above it.
func ownCgroups() []string { return cgroupsIn(read("/proc/self/cgroup"), "") }

// enclosingCgroups returns the directories in which a controller may limit this process, in either version.
func enclosingCgroups(controller string) []string {
	return append(ownCgroups(), cgroupsIn(read("/proc/self/cgroup"), controller)...)
}

func cgroupsIn(membership, controller string) (dirs []string) {
	for line := range strings.Lines(membership) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		// The path starts with /.. if the cgroup is outside this process's cgroup namespace.
		if len(parts) != 3 || parts[1] != controller || !filepath.IsLocal("."+parts[2]) {
			continue
		}
		root := filepath.Join(cgroupRoot, controller)
		for dir := filepath.Join(root, parts[2]); dir != root; dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
		return append(dirs, root)
	}
	return nil
}

// delegated returns the nearest of the cgroups in which this user may make one with both limits, or "".
//
// A cgroup that holds processes can have no such child, so the jail's is made beside this process's own. It must not
// get out from under a restriction that way.
func delegated(cgroups []string) string {
	for _, dir := range cgroups {
		if !belongsToUser(dir) {
			continue
		}
		controllers := strings.Fields(read(dir + "/cgroup.subtree_control"))
		if slices.Contains(controllers, "memory") && slices.Contains(controllers, "pids") {
			if slices.ContainsFunc(cgroups[:slices.Index(cgroups, dir)], restricts) {
				return ""
			}
			return dir
		}
	}
	return ""
}

func belongsToUser(dir string) bool {
	if os.Geteuid() != 0 {
		return unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil
	}
	// Root can write to every cgroup, but they are systemd's unless it has marked them.
	return slices.ContainsFunc([]string{"trusted.delegate", "user.delegate"}, func(name string) bool {
		var value [1]byte
		_, err := unix.Getxattr(dir, name, value[:])
		return err == nil && value[0] == '1'
	})
}

// restricts leaves out pids.max. systemd sets that everywhere, so the jail's cgroup takes it over.
func restricts(dir string) bool {
	return slices.ContainsFunc([]string{"memory.max", "memory.high", "cpu.max", "io.max", "cpuset.cpus"},
		func(file string) bool {
			words := strings.Fields(read(dir + "/" + file))
			return len(words) > 0 && words[0] != "max"
		})
}

// A cgroup is a jail's own.
type cgroup struct {
	dir    string
	events *os.File // kept open, as it is read after every command
	kills  int64
}

// newCgroup puts the keeper in a cgroup of its own. It returns nil if there is none to be had.
func newCgroup(keeper int, l Limits) *cgroup {
	parent := delegated(ownCgroups())
	if parent == "" {
		return nil
	}
	removeAbandoned(parent)
	c := &cgroup{dir: fmt.Sprintf("%s/%s%d-%d", parent, cgroupPrefix, os.Getpid(), keeper)}
	if os.Mkdir(c.dir, 0o755) != nil {
		return nil
	}
	if c.setUp(keeper, l) != nil {
		_ = c.remove() // the next jail tries again
		return nil
	}
	return c
}

func (c *cgroup) setUp(keeper int, l Limits) (err error) {
	// A jail at its limit would otherwise go on to fill the swap. A kernel without swap has no such file.
	if err := c.set("memory.swap.max", 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.limit(l); err != nil {
		return err
	}
	if c.events, err = os.Open(c.dir + "/memory.events"); err != nil {
		return err
	}
	return c.set("cgroup.procs", int64(keeper))
}

func (c *cgroup) limit(l Limits) error {
	tasks := int64(l.Processes + kernelMargin)
	for _, dir := range ownCgroups() {
		tasks = lowest(tasks, dir+"/pids.max")
	}
	return errors.Join(c.set("memory.max", l.bytes()), c.set("pids.max", tasks))
}

func (c *cgroup) set(name string, value int64) error { return writeNumber(c.dir+"/"+name, value) }

func writeNumber(path string, value int64) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, strconv.AppendInt(nil, value, 10)); err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// newKills returns how many processes the kernel has killed at the cgroup's limit since the last call.
func (c *cgroup) newKills() int64 {
	var buffer [256]byte
	n, _ := c.events.ReadAt(buffer[:], 0) // a short read is an error to ReadAt
	events := string(buffer[:n])
	before := c.kills
	c.kills = max(before, firstNumber(field(events, "oom_kill ")))
	if firstNumber(field(events, "oom ")) == 0 {
		return 0 // it was the machine that ran out
	}
	return c.kills - before
}

// remove waits a little for processes that have been killed and are not yet gone.
func (c *cgroup) remove() error {
	c.events.Close()
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		if err := os.Remove(c.dir); !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return err
		}
	}
}

// removeAbandoned removes the cgroups whose makers were killed. The kernel refuses to remove one that is in use.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		var maker int
		if _, err := fmt.Sscanf(entry.Name(), cgroupPrefix+"%d-", &maker); err != nil {
			continue
		}
		if errors.Is(unix.Kill(maker, 0), unix.ESRCH) {
			os.Remove(filepath.Join(parent, entry.Name()))
		}
	}
}
