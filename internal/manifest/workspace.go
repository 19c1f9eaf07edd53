package manifest

import (
	"errors"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/argv"
)

const workspacePlaceholder = "{" + argv.Workspace + "}"

// MountsWorkspace reports whether a plugin's program is given the project, to mount at the same path.
func MountsWorkspace(m abi.Manifest) bool { return len(workspaceArguments(m)) > 0 }

// JoinsWorkspace reports whether the project's path shares an argument with other text.
func JoinsWorkspace(m abi.Manifest) bool {
	return slices.ContainsFunc(workspaceArguments(m), func(text string) bool { return text != workspacePlaceholder })
}

// workspaceArguments returns those that hold the host's {workspace}. A setting of that name takes its place.
func workspaceArguments(m abi.Manifest) (found []string) {
	if _, isSetting := m.Settings[argv.Workspace]; isSetting || m.Capabilities.Process == nil {
		return nil
	}
	for _, arguments := range m.Capabilities.Process.Templates {
		for _, argument := range arguments {
			if strings.Contains(argument, workspacePlaceholder) {
				found = append(found, argument)
			}
		}
	}
	return found
}

func checkWorkspace(m abi.Manifest) error {
	for _, argument := range workspaceArguments(m) {
		if strings.Contains(argument, workspacePlaceholder+"/") {
			return errors.New("a template cannot name a path within {workspace}, since a command could make it a link")
		}
	}
	return nil
}
