package shell

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// IsCommand reports whether this process can be traced to a command that hermbox runs. One that has left
// both its parents and its environment cannot. Without /proc, only the environment counts.
func IsCommand() bool {
	if _, tagged := os.LookupEnv(tagVariable); tagged {
		return true
	}
	all := lineage(os.Getpid())
	for i := 1; i < len(all); i++ {
		// A command's shell leads a session, and exec can replace it with a program that has no tag.
		if all[i].isTagged() || all[i-1].leadsSession && all[i].runsSameProgram(all[0]) {
			return true
		}
	}
	return false
}

// BelongsToCommand reports whether another process, or an ancestor of it, has a command's tag.
func BelongsToCommand(pid int) bool {
	for _, p := range lineage(pid) {
		if p.isTagged() {
			return true
		}
	}
	return false
}

// A hostProcess is a process of this machine.
type hostProcess struct {
	dir, name    string
	leadsSession bool
}

// lineage returns a process and then its ancestors, as far as /proc shows them.
func lineage(pid int) (all []hostProcess) {
	const deepest = 4096 // ids that are reused meanwhile could make a loop
	for pid > 0 && len(all) < deepest {
		dir := fmt.Sprint("/proc/", pid)
		stat, _ := os.ReadFile(dir + "/stat")
		// The name, in brackets, is the process's own choice and may hold anything.
		start, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
		fields := strings.Fields(string(stat[end+1:])) // state, parent, group, session
		if start < 0 || end < start || len(fields) < 4 {
			break
		}
		all = append(all, hostProcess{dir, string(stat[start+1 : end]), fields[3] == strconv.Itoa(pid)})
		pid, _ = strconv.Atoi(fields[1])
	}
	return all
}

func (p hostProcess) isTagged() bool {
	environ, _ := os.ReadFile(p.dir + "/environ") // another user's cannot be read
	return bytes.Contains(append([]byte{0}, environ...), []byte("\x00"+tagVariable+"="))
}

// runsSameProgram goes by the name where the file is hidden, as hermbox's own is from all but root.
func (p hostProcess) runsSameProgram(other hostProcess) bool {
	file, err := os.Stat(p.dir + "/exe")
	otherFile, otherErr := os.Stat(other.dir + "/exe")
	if err != nil || otherErr != nil {
		return p.name == other.name
	}
	return os.SameFile(file, otherFile)
}
