package consent

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/atrisk"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Judge says what policy makes of a command. It asks nobody and logs nothing.
func (m *Manager) Judge(t sandbox.Target, session store.Session, request Request) approval.Verdict {
	return rulesFor(t, session, request).Check(request.Text)
}

// rulesFor gives the rules all that is known of where a request would run.
func rulesFor(t sandbox.Target, session store.Session, request Request) approval.Policy {
	rules := t.Policy.Approval(t.Flags, session.Approved)
	rules.PathsKnown, rules.Program = request.isWrite, request.Program
	rules.Shell.NoInput = request.NoInput
	if !request.DirUnknown {
		rules.Shell.Variable = variablesOf(t, session.Shell)
		rules.Shell.DotGlob = session.Shell.Options["dotglob"] != ""
		rules.Shell.Definitions = string(session.Shell.Functions)
	}
	if !t.Location.OnThisMachine() {
		return rules
	}
	if request.isWrite {
		rules.Shell.Dir = t.Paths().Temp // the resolved path is judged too, so a relative one counts only as a name
	} else if !request.DirUnknown {
		rules.Shell.Dir = t.Paths().Expand(t.StartDir(request.Dir, string(session.Shell.Dir), nil).Dir)
	}
	view := sync.OnceValue(func() atrisk.View { return viewOf(t) })
	rules.Shell.Exists = func(name string) bool { return view().Exists(name) }
	if t.Location == sandbox.Jail && request.Caller.Coverage != nil {
		rules.Jail = jailOf(t)
		rules.Jail.Files = func() (approval.Files, bool) {
			coverage, ok := request.Caller.Coverage()
			return filesOf(t, view(), coverage), ok
		}
	}
	return rules
}

func isFullJail(t sandbox.Target) bool {
	return t.Location == sandbox.Jail && confine.KindOf(t.Spec.Dir) == confine.Full
}

func viewOf(t sandbox.Target) atrisk.View {
	access := t.Spec.Access
	view := atrisk.View{Writable: access.Write, Own: []string{access.Home, access.Temp}}
	if isFullJail(t) {
		view.Private = map[string]string{}
		for _, dir := range []string{"/tmp", "/var/tmp"} {
			view.Private[dir] = confine.HostPath(access, confine.Full, dir)
		}
	}
	return view
}

// usersDirs returns what a jail can write that is not its own.
func usersDirs(t sandbox.Target) []string {
	access := t.Spec.Access
	return slices.DeleteFunc(slices.Clone(access.Write), func(dir string) bool {
		return dir == access.Home || dir == access.Temp
	})
}

func jailOf(t sandbox.Target) *approval.Jail {
	network, rules := t.Spec.Access.Network, t.Policy.Settings.Network.Rules
	isSocket := func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && info.Mode()&fs.ModeSocket != 0
	}
	leadsHere := func(rule egress.Rule) bool {
		return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, rule.Host())
	}
	return &approval.Jail{
		SharesProcesses: !isFullJail(t),
		SharesLoopback:  network || slices.ContainsFunc(rules.All(), leadsHere),
		Open:            network || slices.ContainsFunc(usersDirs(t), isSocket),
		HasCredentials:  len(rules.Credentials) > 0,
	}
}

func filesOf(t sandbox.Target, view atrisk.View, coverage Coverage) *atrisk.Files {
	isCovered := func(dir string) bool { return paths.WithinAny(dir, coverage.Roots) }
	return &atrisk.Files{
		View: view, Roots: coverage.Roots, LeftOut: coverage.LeftOut, Unignored: coverage.Unignored,
		Uncovered:  slices.DeleteFunc(usersDirs(t), isCovered),
		Repository: t.Workspace.GitCommon,
		ModesOpen:  !isFullJail(t),
	}
}

// variablesOf looks among the session's variables, and in a jail among those that it is given. Elsewhere
// a login script may change what a command inherits.
func variablesOf(t sandbox.Target, state shell.State) func(string) (approval.Variable, bool) {
	given := sync.OnceValue(func() (env []string) {
		if t.Location == sandbox.Jail {
			env, _ = t.Environment()
		}
		return env
	})
	return func(name string) (approval.Variable, bool) {
		if value, exported, set := state.Variable(name); set {
			return approval.Variable{Value: asCommandsName(t, value), Exported: exported}, value != ""
		}
		for _, entry := range given() {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return approval.Variable{Value: asCommandsName(t, value), Exported: true}, true
			}
		}
		return approval.Variable{}, false
	}
}

// asCommandsName spells a path in a jail's own directories as the rules know it, since those lie in the profile.
func asCommandsName(t sandbox.Target, value string) string {
	if t.Location != sandbox.Jail || !filepath.IsAbs(value) {
		return value
	}
	p := t.Paths()
	if rest, ok := sandbox.Below(value, p.Temp); ok {
		return filepath.Join("/tmp", rest)
	}
	if rest, ok := sandbox.Below(value, p.Home); ok {
		return filepath.Join(t.Policy.Config.UserHome(), rest)
	}
	return value
}
