package confine

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func kill(pid int) { _ = unix.Kill(pid, unix.SIGKILL) } // it may have ended

func children(parent int) []int { return childrenIn("/proc", parent) }

func childrenIn(proc string, parent int) (pids []int) {
	tasks := fmt.Sprintf("%s/%d/task/", proc, parent)
	threads, _ := os.ReadDir(tasks) // the process may have ended
	for _, thread := range threads {
		pids = append(pids, childrenOfThread(tasks+thread.Name())...)
	}
	return pids
}

// childrenOfThread takes a thread's directory in /proc.
func childrenOfThread(dir string) (pids []int) {
	text, _ := os.ReadFile(dir + "/children") // the thread may have ended
	for child := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(child); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// descendants returns the processes below one, parents first.
func descendants(root int) []int {
	found := children(root)
	for i := 0; i < len(found); i++ {
		found = append(found, children(found[i])...)
	}
	return found
}

// isReplaced reports whether this program's file is gone, as after an upgrade. A jail that is in steady use would
// otherwise keep the old version's rules for good.
func isReplaced() bool {
	path, _ := os.Readlink("/proc/self/exe") // without /proc no jail starts
	return strings.HasSuffix(path, " (deleted)")
}

// sharesPids reports whether the other end of a link is in this process's pid namespace.
func sharesPids(l link) bool {
	raw, err := l.SyscallConn()
	if err != nil {
		return false
	}
	var peer *unix.Ucred
	_ = raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if peer == nil || err != nil {
		return false
	}
	// A process in a namespace below has more than one number.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", peer.Pid))
	if err != nil {
		// With hidepid, /proc leaves out hermbox itself, but nothing that is in a jail.
		return peer.Pid > 0 && unix.Kill(int(peer.Pid), 0) == nil
	}
	return strings.Contains(string(status), fmt.Sprintf("\nNSpid:\t%d\n", peer.Pid))
}

// killDescendants returns when this process, which must adopt orphans, has no child left.
func killDescendants() {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if pid > 0 {
			continue
		}
		for _, pid := range descendants(os.Getpid()) {
			kill(pid)
		}
		time.Sleep(time.Millisecond)
	}
}

// adoptOrphans also keeps the user's other processes from tracing this one.
func adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}
