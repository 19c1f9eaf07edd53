package runtime

import (
	"fmt"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"github.com/hermbox/hermbox/internal/config"
)

// A Description tells a model where its commands run. For a remote backend it says
// nothing of this machine, which would only mislead.
type Description struct {
	Backend string `json:"backend"`
	Remote  bool   `json:"remote"`

	OS     string `json:"os,omitempty"`
	Home   string `json:"home,omitempty"`
	Cwd    string `json:"cwd,omitempty"`
	Python string `json:"python,omitempty"`

	// Text is all of it, as lines for a prompt.
	Text string `json:"text"`
}

// Describe describes a backend, or the selected one if name is empty. It runs nothing.
func (r *Runtime) Describe(name string) (Description, error) {
	p, err := r.current()
	if err != nil {
		return Description{}, err
	}
	t, err := p.choose(config.Call{Backend: name})
	if err == nil {
		err = r.locate(t, DefaultSession)
	}
	if err != nil {
		return Description{}, p.report(err)
	}

	d := Description{Backend: t.name, Remote: t.flags.IsRemote}
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(t.printable(fmt.Sprintf(format, args...)) + "\n") }
	// A plugin's own description stays out: it would be a stranger's words in a prompt.
	line("Commands run in bash on the %s backend.", t.name)
	if d.Remote {
		line("That is not the user's machine: find out its system, home and tools with commands.")
		for _, mount := range t.plan.Mounts {
			line("%s holds the user's real files.", mount.Sandbox)
		}
	} else {
		r.describeThisMachine(t, &d)
		line("System: %s. Home: %s. Starting directory: %s.", d.OS, d.Home, d.Cwd)
		if d.Python != "" {
			line("Python: %s.", d.Python)
		}
	}
	if t.confined {
		line("Commands are confined. They can write only in: %s.", strings.Join(t.sandbox.Access.Write, ", "))
		line("Use $TMPDIR, not /tmp. The network is %s.", map[bool]string{true: "on", false: "off"}[t.sandbox.Access.Network])
	}
	line("The directory, exported variables and functions carry over between commands; shell options do not.")
	line("There is no terminal, and stdin is empty unless given. A command is killed after %v.", t.config.Duration("terminal.timeout"))
	d.Text = text.String()
	return d, nil
}

func (r *Runtime) describeThisMachine(t *target, d *Description) {
	d.OS, d.Cwd = goruntime.GOOS+"/"+goruntime.GOARCH, t.firstDir(r.source.Dir).dir
	env, _ := t.environment()
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "HOME":
			d.Home = value
		case "PATH":
			d.Python = findProgram("python3", value)
		}
	}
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
