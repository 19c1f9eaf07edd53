package ssh

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// helperVariables are for ssh, Match exec and ProxyCommand. ssh needs the last three on Windows.
const helperVariables = `USER LOGNAME SHELL SSH_AUTH_SOCK SSH_CONNECTION SSH_TTY XDG_RUNTIME_DIR XDG_CONFIG_HOME
	AWS_PROFILE AWS_REGION CLOUDSDK_CONFIG KUBECONFIG PROGRAMDATA SYSTEMROOT USERPROFILE`

// helperEnv returns the environment of the programs that the configuration runs on this machine.
// They run unasked, so PATH has no directory that the project could fill.
func helperEnv(sandbox backend.Sandbox, home string, names []string) []string {
	env := sandbox.Host.HelperEnv(append(strings.Fields(helperVariables), names...)...)
	project := projectOf(sandbox)
	if project != "" && paths.Within(paths.Resolve(home), project) {
		project = "" // hermbox was started in the home, or above it
	}
	for i, entry := range env {
		path, ok := strings.CutPrefix(entry, "PATH=")
		if !ok {
			continue
		}
		dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool {
			if !filepath.IsAbs(dir) {
				return true
			}
			return project != "" &&
				(paths.Within(filepath.Clean(dir), project) || paths.Within(paths.Resolve(dir), project))
		})
		env[i] = "PATH=" + strings.Join(dirs, string(filepath.ListSeparator))
	}
	return env
}

// projectOf asks the host if need be, since a recorded ssh sandbox belongs to no workspace.
func projectOf(sandbox backend.Sandbox) string {
	if host, ok := sandbox.Host.(interface{ Workspace() string }); ok && sandbox.Workspace == "" {
		return host.Workspace()
	}
	return sandbox.Workspace
}
