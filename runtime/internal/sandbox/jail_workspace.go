package sandbox

import (
	"fmt"
	"path/filepath"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// checkouts are shared by profiles, since their jails may share a workspace.
func checkouts(dirs policy.Dirs) workspace.Checkouts {
	return workspace.Checkouts(filepath.Join(dirs.MainProfile(), "hermbox", "checkouts"))
}

// launchWorkspace returns the project that hermbox was started in.
func (m *Manager) launchWorkspace(
	p *policy.Policy, location Location, notices *notice.List,
) (workspace.Workspace, error) {
	if location != Jail {
		found, _ := workspace.Find(p.Dirs.Launch) // other backends can do without one
		return found, nil
	}
	found, err := findJailWorkspace(p.Dirs.Launch, p, notices)
	if err != nil {
		return workspace.Workspace{}, fmt.Errorf("finding the workspace: %w", err)
	}
	if err := workspace.CheckLinks(p.Dirs.Launch, m.Store.WritableDirs); err != nil {
		return workspace.Workspace{}, policy.Refuse(err)
	}
	return found, nil
}

// findJailWorkspace returns the project that holds dir. A checkout that holds the user's home, as one of
// dotfiles does, cannot be a jail's workspace, so there the directory stands alone.
func findJailWorkspace(dir string, p *policy.Policy, notices *notice.List) (workspace.Workspace, error) {
	found, err := workspace.Find(dir)
	if err != nil {
		return workspace.Workspace{}, err
	}
	if home := p.Config.UserHome(); home != "" && paths.Within(paths.Resolve(home), found.Root) {
		return workspace.Workspace{Root: paths.Resolve(dir)}, nil
	}
	known := checkouts(p.Dirs)
	if former := known.Former(dir, found); former != "" {
		notices.Addf("%s is no longer a git checkout, and is still the workspace; for all of %s, the user can "+
			"start hermbox there, or delete %s", former, found.Root, known.Record(former))
		return workspace.Workspace{Root: former}, nil
	}
	return found, nil
}
