package sandbox

import (
	"path"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// withMountedWorkspace adds the project to the plan of a plugin whose templates have {workspace}.
// The host cannot tell how the program mounts it, and so takes it to be writable.
func withMountedWorkspace(plan backend.Plan, m abi.Manifest, root string) backend.Plan {
	if root != "" && manifest.MountsWorkspace(m) {
		plan.Identity, plan.Dir = root, root
		plan.Mounts = []backend.Mount{{Host: root, Sandbox: root, Writable: true}}
	}
	return plan
}

// checkMountedWorkspace refuses a project that cannot be a template's {workspace}. It adds to
// [Target.checkPlan], which judges every mount.
func (m *Manager) checkMountedWorkspace(t Target) error {
	declared, root := t.Backend.Manifest(), t.Spec.Workspace
	if !manifest.MountsWorkspace(declared) {
		return nil
	}
	home := t.Policy.Config.UserHome()
	switch {
	case root == "":
		return abi.Errorf(abi.NotConfigured, "the launch directory cannot be found, so it cannot be mounted").
			WithHint("start hermbox in a project's directory")
	case !path.IsAbs(root):
		return abi.Errorf(abi.Unsupported, "%s cannot be a path in the sandbox, so %s cannot mount it", root, t.Name).
			WithHint("run hermbox in WSL, or choose another backend")
	case home != "" && paths.WithinAnyCase(paths.Resolve(home), root):
		return abi.Errorf(abi.Denied, "%s would mount %s, which holds your home", t.Name, root).
			WithHint("start hermbox in a project's own directory")
	case manifest.JoinsWorkspace(declared) && strings.ContainsAny(root, `:,"`):
		// In --bind=A:B,C:D such a name would add a mount of its own.
		return abi.Errorf(abi.Denied, "%s has a colon, a comma or a quote, which the program of %s could misread",
			root, t.Name).WithHint("rename the folder")
	}
	return workspace.CheckLinks(t.Policy.Dirs.Launch, m.Store.WritableDirs)
}
