package sandbox

import (
	"fmt"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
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
	switch t.Location {
	case Unconfined:
		line("Commands are unconfined: they can read and change all that the user can.")
	case Jail:
		t.describeJail(line)
	}
	if network := t.DescribeNetwork(); network != "" {
		line("On the network they can reach %s.", network)
	}
	line("The directory, variables, functions and aliases carry over between commands; set -e and its kin do not.")
	line("There is no terminal, and stdin is empty unless given. A command is killed after %v.",
		t.Policy.Settings.Timeout)
	return machine, text
}

// DescriptionOf returns a backend's own description, with the network that the settings give a jail.
func DescriptionOf(p *policy.Policy, entry backend.Entry) string {
	m := entry.Manifest()
	start, isOffline := strings.CutSuffix(m.Description, "with no network")
	switch {
	case !isOffline || locationOf(entry) != Jail:
	case p.Config.Bool(m.Key(manifest.ConfinedNetwork)):
		return start + "with the whole network"
	case !p.Settings.Network.Rules.IsEmpty():
		return start + "with the network limited to the allowed hosts"
	}
	return m.Description
}

func (t Target) describeJail(line func(format string, args ...any)) {
	access := t.Spec.Access
	writable := slices.DeleteFunc(slices.Clone(access.Write), func(dir string) bool {
		return dir == access.Home || dir == access.Temp
	})
	line("Commands are confined. They can write only in: %s, and a home and temporary directory of their own.",
		strings.Join(writable, ", "))
	line("They can read the system and the user's tools, but not the user's other files.")
	line("Git's hooks and the settings of agents and editors are protected, in the workspace too.")
	switch {
	case confine.KindOf(t.Spec.Dir) != confine.Full:
		line("Use $TMPDIR, not /tmp. Servers on localhost work only if the network is on.")
	case !access.Network:
		line("They have a localhost of their own, where servers and tests work.")
	}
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
