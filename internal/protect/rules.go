package protect

import (
	"slices"
	"strings"
)

// settings are the files and folders from which an agent, an editor or a shell takes commands to
// run, or permission to run them, on opening or entering a project. Names are in lower case.
//
// Makefiles and package.json run only when the user says so, and editing them is a command's job.
var settings = map[string]string{
	".claude":         "Claude Code",
	".mcp.json":       "an MCP client",
	".codex":          "Codex",
	".gemini":         "Gemini CLI",
	".qwen":           "Qwen Code",
	".cursor":         "Cursor",
	".windsurf":       "Windsurf",
	".opencode":       "opencode",
	"opencode.json":   "opencode",
	"opencode.jsonc":  "opencode",
	".crush.json":     "Crush",
	"crush.json":      "Crush",
	".aider.conf.yml": "Aider",
	".continue":       "Continue",
	".roo":            "Roo Code",
	".kilocode":       "Kilo Code",
	".kiro":           "Kiro",
	".amazonq":        "Amazon Q",
	".factory":        "Droid",

	".vscode":            "VS Code",
	".devcontainer":      "an editor with dev containers",
	".devcontainer.json": "an editor with dev containers",
	".idea":              "a JetBrains IDE",
	".zed":               "Zed",
	".helix":             "Helix",
	".nvim.lua":          "Neovim",
	".lazy.lua":          "Neovim",
	".nvimrc":            "Neovim",
	".exrc":              "Vim",
	".lvimrc":            "Vim",
	".dir-locals.el":     "Emacs",
	".dir-locals-2.el":   "Emacs",

	".envrc":  "direnv",
	".direnv": "direnv",
}

// toolOf returns the program that takes its settings from the name, in the folder parent.
func toolOf(parent, name string) string {
	switch {
	case strings.HasSuffix(name, ".code-workspace"):
		return "VS Code"
	case parent == ".github" && name == "hooks":
		return "Copilot"
	case parent == ".clinerules" && name == "hooks":
		return "Cline"
	}
	return settings[name]
}

// holdsPackages reports whether package managers unpack into the name, in the folder parent.
// Packages ship their authors' settings by accident, and nobody opens one as a project.
func holdsPackages(parent, name string) bool {
	switch name {
	case "node_modules", "bower_components", ".pnpm-store", ".yarn", "site-packages", "dist-packages",
		"__pypackages__", "vendor", "gems", ".terraform", "_deps":
		return true
	}
	// Go's module cache, and Cargo's.
	return strings.Contains(name, "@v") && strings.Contains(name, ".") || parent == "registry" && name == "src"
}

// hookNames are the programs that git looks for in a folder of hooks, from githooks(5).
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
	prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update
	proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite
	sendemail-validate fsmonitor-watchman p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit
	post-index-change`)

// hookManagers maps a word in a hook to the files of the checkout that then list its commands.
var hookManagers = map[string][]string{
	".pre-commit-config.yaml": {".pre-commit-config.yaml"},
	"lefthook": {
		"lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook.json", ".lefthook.yml", ".lefthook.yaml",
		"lefthook-local.yml", "lefthook-local.yaml", ".lefthook-local.yml", ".lefthook", ".lefthook-local",
	},
}

// marksGitDir reports whether a folder can become a repository by gaining the name.
func marksGitDir(name string) bool {
	return slices.Contains([]string{"head", "objects", "refs", "commondir"}, name)
}

// isGitDir reports whether git could take a folder for a repository, given which names it has.
func isGitDir(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// fold returns one spelling for all that a file system which ignores case takes for the same.
// Folding a path folds each name in it.
func fold(path string) string {
	for i := range len(path) {
		if path[i] >= 0x80 {
			return strings.ToLower(strings.ToUpper(path))
		}
	}
	return strings.ToLower(path)
}
