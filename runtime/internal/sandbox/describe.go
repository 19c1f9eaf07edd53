package sandbox

import (
	"fmt"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"
)

// A Machine is what a command on this machine finds there.
type Machine struct {
	OS, Home, Cwd, Python string
}

// Describe returns lines that tell a model where its commands run. Of a remote sandbox it says
// nothing that is this machine's, which would only mislead. It runs nothing.
func (t Target) Describe() (machine Machine, text string) {
	line := func(format string, args ...any) { text += t.Policy.Printable(fmt.Sprintf(format, args...)) + "\n" }
	// A plugin's own description stays out: it would be a stranger's words in a prompt.
	line("Commands run in bash on the %s backend.", t.Name)
	if t.Flags.IsRemote {
		line("That is not the user's machine: find out its system, home and tools with commands.")
		for _, name := range t.Paths().MountPoints() {
			line("%s holds the user's real files.", name)
		}
	} else {
		machine = t.thisMachine()
		line("System: %s. Home: %s. Starting directory: %s.", machine.OS, machine.Home, machine.Cwd)
		if machine.Python != "" {
			line("Python: %s.", machine.Python)
		}
	}
	if t.Location == Jail {
		network := "off"
		if t.Spec.Access.Network {
			network = "on"
		}
		line("Commands are confined. They can write only in: %s.", strings.Join(t.Spec.Access.Write, ", "))
		line("Use $TMPDIR, not /tmp. The network is %s.", network)
	}
	line("The directory, exported variables and functions carry over between commands; shell options do not.")
	line("There is no terminal, and stdin is empty unless given. A command is killed after %v.",
		t.Policy.Settings.Timeout)
	return machine, text
}

func (t Target) thisMachine() Machine {
	machine := Machine{OS: goruntime.GOOS + "/" + goruntime.GOARCH, Cwd: t.FirstDir(nil).Dir}
	env, _ := t.Environment()
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "HOME":
			machine.Home = value
		case "PATH":
			machine.Python = findProgram("python3", value)
		}
	}
	return machine
}

// findProgram looks in a PATH as a command would.
func findProgram(name, path string) string {
	for _, dir := range filepath.SplitList(path) {
		found, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && filepath.IsAbs(found) {
			return found
		}
	}
	return ""
}
