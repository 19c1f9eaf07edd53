package sandbox

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A Start is the directory that a command starts in.
type Start struct {
	Dir string
	// From names the choice or setting that gave it, unless the session did.
	From string
	// Visit is true when the session's own directory stays as it is.
	Visit bool
}

// A DirChoice is what a call says about its directory.
type DirChoice struct {
	Cwd           string
	FromLaunchDir bool
}

// StartDir chooses where a command starts. current is the session's directory, if it has one.
func (t Target) StartDir(call DirChoice, current string, notices *notice.List) Start {
	settings, launch := t.Policy.Settings, t.Policy.Dirs.Launch
	fromLaunchDir := call.FromLaunchDir && t.Location.OnThisMachine()
	switch {
	case call.Cwd != "" && !settings.CwdPinned:
		return Start{Dir: t.askedDir(call.Cwd, current, notices), From: "the call", Visit: current != ""}
	case call.Cwd != "":
		first := t.FirstDir(notices)
		first.Visit = current != ""
		return first
	case fromLaunchDir && settings.CwdPinned:
		return t.FirstDir(notices)
	case fromLaunchDir:
		if settings.Cwd != "" && settings.Cwd != launch {
			notices.Add("terminal.cwd is for named sessions; " +
				"without --session a command starts in the current directory")
		}
		return Start{Dir: launch, From: "the launch directory"}
	case current != "":
		return Start{Dir: current}
	}
	return t.FirstDir(notices)
}

func (t Target) askedDir(asked, current string, notices *notice.List) string {
	base := t.Policy.Dirs.Launch
	if !t.Location.OnThisMachine() {
		base = cmp.Or(current, t.FirstDir(notices).Dir)
	}
	if isRelative(asked) {
		return path.Join(base, asked)
	}
	return t.dirInSandbox(asked, notices)
}

// FirstDir returns where a session's first command starts.
func (t Target) FirstDir(notices *notice.List) Start {
	dir, launch := t.Policy.Settings.Cwd, t.Policy.Dirs.Launch
	switch {
	case dir == "" && t.Location.OnThisMachine():
		return Start{Dir: launch, From: "the launch directory"}
	case dir == "":
		return Start{Dir: t.defaultDir()}
	case isRelative(dir) && t.Location.OnThisMachine():
		dir = filepath.Join(launch, dir)
	}
	setting, _ := t.Policy.Config.Get(config.KeyCwd)
	return Start{Dir: t.dirInSandbox(dir, notices), From: "terminal.cwd in " + setting.Origin}
}

func (t Target) defaultDir() string { return cmp.Or(t.Plan.Dir, t.Record.Home) }

// dirInSandbox returns the directory that dir means in the sandbox, with a notice if that
// is not what the user would expect.
func (t Target) dirInSandbox(dir string, notices *notice.List) string {
	p := t.Paths()
	if t.Location == Jail && filepath.IsAbs(dir) && !paths.Within(dir, t.Workspace.Root) && !t.isGivenDir(dir) {
		notices.Addf("%s is outside the workspace, %s; start hermbox there to work in it", dir, t.Workspace.Root)
	}
	if !t.Flags.IsContainer || p.IsMounted(dir) {
		return dir
	}
	onHost := dir
	if t.Plan.Identity != "" && filepath.Clean(paths.ExpandHome(dir, t.Policy.Config.UserHome())) == t.Spec.Workspace {
		onHost = paths.Resolve(t.Spec.Workspace)
	}
	if mounted, ok := p.ToSandbox(onHost); ok {
		return mounted
	}
	if !t.looksLikeHostDir(dir) {
		return dir
	}
	notices.Addf("%s looks like a directory on this machine, so the command starts in the sandbox's own", dir)
	return t.defaultDir()
}

func (t Target) isGivenDir(dir string) bool {
	p := t.Paths()
	onHost, ok := p.ToHost(dir)
	return !ok || p.IsGiven(onHost)
}

func (t Target) looksLikeHostDir(dir string) bool {
	if t.Record.Home != "" && paths.Within(dir, t.Record.Home) {
		return false
	}
	home := t.Policy.Config.UserHome()
	return isRelative(dir) || hasDrive(dir) || strings.HasPrefix(dir, "/home/") || strings.HasPrefix(dir, "/Users/") ||
		len(home) > 1 && paths.Within(dir, home)
}

func isRelative(dir string) bool { return dir[0] != '/' && dir[0] != '~' && !hasDrive(dir) }

func hasDrive(dir string) bool {
	return len(dir) > 2 && dir[1] == ':' && (dir[2] == '\\' || dir[2] == '/')
}

// Explain names the cause and the next step if err says that the directory could not be entered.
// It returns any other error as it is.
func (s Start) Explain(err error) error {
	gone, ok := errors.AsType[*shell.DirGoneError](err)
	if !ok {
		return err
	}
	invalid := abi.Errorf(abi.Invalid, "%w", gone)
	if s.From != "" {
		return invalid.WithHint("it comes from %s; create it or choose another", s.From)
	}
	return invalid.WithHint("the session is now in %q; run the command again if that will do", gone.Nearest)
}

// EndedElsewhere returns where a visiting command ended, unless that is the session's directory.
func (s Start) EndedElsewhere(change *shell.Change, sessionDir string) string {
	ended := s.Dir
	if change != nil {
		ended = path.Clean(change.Dir)
	}
	if !s.Visit || ended == sessionDir {
		return ""
	}
	return ended
}

// Dirs returns where a command ended, if that is known and is another place, and where it started.
func (s Start) Dirs(change *shell.Change) []string {
	if change != nil && change.Moved {
		return []string{change.Dir, s.Dir}
	}
	return []string{s.Dir}
}
