package runtime

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// A start is the directory that a command starts in.
type start struct {
	dir string
	// from names the choice or setting that gave it, unless the session did.
	from string
	// visit is true when the session's own directory stays as it is.
	visit bool
}

// startDir chooses where the command starts. current is the session's directory, if it has one.
func (e *execution) startDir(current string) start {
	t, launch := e.target, e.runtime.source.Dir
	setting, _ := t.config.Get("terminal.cwd")
	switch asked := e.command.Cwd; {
	case asked != "" && !setting.Pinned:
		base := launch
		if !t.onThisMachine() {
			base = cmp.Or(current, t.firstDir(launch).dir)
		}
		if isRelative(asked) {
			return start{dir: path.Join(base, asked), from: "the call", visit: current != ""}
		}
		return start{dir: t.inSandbox(asked), from: "the call", visit: current != ""}
	case asked != "":
		first := t.firstDir(launch)
		first.visit = current != ""
		return first
	case e.command.FromLaunchDir && t.onThisMachine() && setting.Pinned:
		return t.firstDir(launch)
	case e.command.FromLaunchDir && t.onThisMachine():
		if configured := t.config.String("terminal.cwd"); configured != "" && configured != launch {
			t.notices = append(t.notices, "terminal.cwd is for named sessions; without --session a command starts in the current directory")
		}
		return start{dir: launch, from: "the launch directory"}
	case current != "":
		return start{dir: current}
	}
	return t.firstDir(launch)
}

// firstDir returns where a session's first command starts.
func (t *target) firstDir(launch string) start {
	setting, _ := t.config.Get("terminal.cwd")
	switch configured := t.config.String("terminal.cwd"); {
	case configured == "" && t.onThisMachine():
		return start{dir: launch, from: "the launch directory"}
	case configured == "":
		return start{dir: t.defaultDir()}
	case isRelative(configured) && t.onThisMachine():
		return start{dir: t.inSandbox(filepath.Join(launch, configured)), from: "terminal.cwd in " + setting.Origin}
	default:
		return start{dir: t.inSandbox(configured), from: "terminal.cwd in " + setting.Origin}
	}
}

// planWorkspace plans for the project that hermbox was launched in, unless terminal.cwd names
// another folder of this machine. A backend that mounts the workspace then mounts that one.
func (r *Runtime) planWorkspace(t *target) error {
	dir := t.configuredHostDir()
	if dir == "" || t.workspace.Root != "" && paths.Within(paths.Resolve(dir), t.workspace.Root) && !t.launchedAboveHome() {
		return r.plan(t, t.workspace.Root)
	}
	if err := r.plan(t, dir); err != nil {
		return err
	}
	for _, mount := range t.plan.Mounts {
		if paths.Within(dir, mount.Sandbox) { // it is a path in the sandbox, which this machine happens to have too
			return r.plan(t, t.workspace.Root)
		}
	}
	return nil
}

func (t *target) launchedAboveHome() bool {
	return paths.Within(paths.Resolve(t.config.UserHome()), t.workspace.Root)
}

// configuredHostDir returns the folder of this machine that terminal.cwd names for a container, if any.
func (t *target) configuredHostDir() string {
	dir, home := t.onHost(t.configuredDir), t.config.UserHome()
	if t.confined || !t.flags.IsContainer || !filepath.IsAbs(dir) || paths.Within(home, dir) || dir == "/root" {
		return ""
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return ""
	}
	return dir
}

// onHost reads dir as a path on this machine.
func (t *target) onHost(dir string) string {
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		return filepath.Join(t.config.UserHome(), rest)
	}
	return filepath.Clean(dir)
}

func (t *target) defaultDir() string { return cmp.Or(t.plan.Dir, t.record.Home) }

// inSandbox returns the directory that dir means in the sandbox, with a notice if that
// is not what the user would expect.
func (t *target) inSandbox(dir string) string {
	if t.confined && filepath.IsAbs(dir) && !t.reaches(dir) {
		t.notices = append(t.notices, fmt.Sprintf("%s is outside the workspace, %s; start hermbox there to work in it", dir, t.workspace.Root))
	}
	if !t.flags.IsContainer {
		return dir
	}
	for _, mount := range t.plan.Mounts {
		if paths.Within(dir, mount.Sandbox) {
			return dir
		}
	}
	onHost := dir
	if t.plan.Identity != "" && t.onHost(dir) == t.sandbox.Workspace {
		onHost = paths.Resolve(t.sandbox.Workspace)
	}
	for _, mount := range t.plan.Mounts {
		if paths.Within(onHost, mount.Host) {
			return path.Join(mount.Sandbox, filepath.ToSlash(strings.TrimPrefix(onHost, mount.Host)))
		}
	}
	if !t.looksLikeHostDir(dir) {
		return dir
	}
	t.notices = append(t.notices, fmt.Sprintf("%s looks like a directory on this machine, so the command starts in the sandbox's own", dir))
	return t.defaultDir()
}

func (t *target) looksLikeHostDir(dir string) bool {
	if t.record.Home != "" && paths.Within(dir, t.record.Home) {
		return false
	}
	home := t.config.UserHome()
	return isRelative(dir) || hasDrive(dir) || strings.HasPrefix(dir, "/home/") || strings.HasPrefix(dir, "/Users/") ||
		len(home) > 1 && paths.Within(dir, home)
}

// reaches reports whether a confined command was given a path.
func (t *target) reaches(path string) bool {
	return withinAny(paths.Resolve(path), slices.Concat(t.sandbox.Access.Write, t.sandbox.Access.Read))
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(path, dir) })
}

func isRelative(dir string) bool { return dir[0] != '/' && dir[0] != '~' && !hasDrive(dir) }

func hasDrive(dir string) bool {
	return len(dir) > 2 && dir[1] == ':' && (dir[2] == '\\' || dir[2] == '/')
}
