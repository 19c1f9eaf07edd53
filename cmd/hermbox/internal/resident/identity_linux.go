package resident

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/resident/filelimit"
)

// An identity is all that a process hands down to its children, but for the variables that each run can bring.
type identity []byte

var errRestricted = errors.New("the process is traced or confined")

// ownIdentity returns an error if /proc cannot tell this process from another.
func ownIdentity() (identity, error) {
	facts, err := statusFacts()
	if err != nil {
		return nil, err
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return nil, err
	}
	facts = append(facts, dir)
	for _, path := range []string{".", "/"} {
		facts = append(facts, fileID(path))
	}
	facts = append(facts, programVersion("/proc/self/exe"))
	for _, namespace := range []string{"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"} {
		link, _ := os.Readlink("/proc/self/ns/" + namespace) // a kernel may lack one
		facts = append(facts, link)
	}
	for _, name := range []string{"limits", "cgroup", "oom_score_adj", "personality", "attr/current"} {
		facts = append(facts, string(readProc(name)))
	}
	const getKeyringID, sessionKeyring, thisProcess = 0, ^uintptr(2), 1
	keyring, _, _ := syscall.RawSyscall(syscall.SYS_KEYCTL, getKeyringID, sessionKeyring, 0)
	diskPriority, _, _ := syscall.RawSyscall(syscall.SYS_IOPRIO_GET, thisProcess, 0, 0)
	scheduler, _, _ := syscall.RawSyscall(syscall.SYS_SCHED_GETSCHEDULER, 0, 0, 0)
	priority, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	facts = append(facts,
		numbers(uint64(keyring), uint64(diskPriority), uint64(scheduler), uint64(priority), filelimit.Soft))
	return join(join(nil, facts), slices.DeleteFunc(os.Environ(), mayVary)), nil
}

// mayVary is false for a variable that hermbox or a library may read once and keep, or that leads to another profile
// or service. All others reach hermbox only through its configuration, which is loaded again when they change.
func mayVary(entry string) bool {
	for _, prefix := range []string{
		"HOME=", "PATH=", "TMPDIR=", "USER=", "TZ=", "ZONEINFO=", "XDG_", "HERMBOX_", "HERMES_", "TERMINAL_",
		"GO", "LD_", "GLIBC_", "RES_", "LOCALDOMAIN=", "HOSTALIASES=", "SSL", "GRPC_", "OTEL_",
		"DOCKER_", "CONTAINER", "PODMAN_", "SSH_", "MODAL_",
	} {
		if hasPrefix(entry, prefix) {
			return false
		}
	}
	return !mention([]string{entry}, "_PROXY=") && !mention([]string{entry}, "_proxy=")
}

func hasPrefix(text, prefix string) bool {
	return len(text) >= len(prefix) && text[:len(prefix)] == prefix
}

// statusFacts returns the lines of /proc/self/status that a child inherits.
func statusFacts() (facts []string, _ error) {
	lines := split(readProc("status"), '\n')
	// Landlock and seccomp need no_new_privs, and /proc does not show their rules.
	if !slices.Contains(lines, "NoNewPrivs:\t0") || !slices.Contains(lines, "TracerPid:\t0") {
		return nil, errRestricted
	}
	for _, line := range lines {
		for _, name := range []string{"Umask", "Uid", "Gid", "Groups", "SigIgn", "Cap", "Seccomp", "Cpus_allowed:"} {
			if hasPrefix(line, name) {
				facts = append(facts, line)
			}
		}
	}
	return facts, nil
}

// readProc returns nothing for a file that this kernel lacks. Package os would set up the poller for it.
func readProc(name string) (content []byte) {
	fd, err := syscall.Open("/proc/self/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	for buffer := make([]byte, 4096); ; {
		n, _ := syscall.Read(fd, buffer)
		if n <= 0 {
			return content
		}
		content = append(content, buffer[:n]...)
	}
}

// fileID returns "" for a file that is not there.
func fileID(path string) string {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return ""
	}
	return numbers(stat.Dev, stat.Ino)
}

// programVersion changes when a program's file is replaced or written.
func programVersion(path string) string {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat) // one that is gone has changed too
	return numbers(stat.Dev, stat.Ino, uint64(stat.Mtim.Nano()))
}

func numbers(all ...uint64) (text string) {
	for _, n := range all {
		text += strconv.FormatUint(n, 10) + " "
	}
	return text
}

// digest is FNV-1a. It only picks a slot: whether a caller is served is decided by its whole identity.
func (id identity) digest() uint64 {
	sum := uint64(14695981039346656037)
	for _, b := range id {
		sum = (sum ^ uint64(b)) * 1099511628211
	}
	return sum
}

// hideProcess keeps commands from reading this process's environment, as opening a runtime does.
func hideProcess() error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
