package agents

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/abi"
)

// usualFolders are where installers put a program, which a PATH may lack.
var usualFolders = []string{
	"~/.local/bin", "~/.npm-global/bin", "$NPM_CONFIG_PREFIX/bin", "$PNPM_HOME", "~/.bun/bin", "~/.volta/bin",
	"$NVM_DIR/versions/node/*/bin", "~/.nvm/versions/node/*/bin", "/usr/local/bin",
}

// FindProgram returns the agent's program, and the user's PATH with that program's folder on it.
func (a Agent) FindProgram(home string, getenv func(string) string) (program, path string, _ error) {
	name, elsewhere := a.Program, slices.Concat(a.Folders, usualFolders)
	searched := filepath.SplitList(getenv("PATH"))
	if filepath.Base(name) != name {
		name, elsewhere, searched = filepath.Base(name), []string{filepath.Dir(name)}, nil
	}
	for _, folder := range searched {
		if program = filepath.Join(folder, name); filepath.IsAbs(folder) && isExecutable(program) {
			return program, getenv("PATH"), nil
		}
	}
	for _, folder := range elsewhere {
		if program = newest(filepath.Join(ExpandPath(folder, home, getenv), name)); program != "" {
			// It comes last, so that a project's commands find the same tools as without it.
			return program, getenv("PATH") + string(filepath.ListSeparator) + filepath.Dir(program), nil
		}
	}
	return "", "", abi.Errorf(abi.NotConfigured, "%s is not installed, or not on PATH", a.Program).
		WithHint("install it, or give its path as %s's program in the profile's %s", a.Name, FileName)
}

// newest returns the program, of those that match an absolute pattern, that was installed last.
func newest(pattern string) (program string) {
	if !filepath.IsAbs(pattern) {
		return ""
	}
	var latest os.FileInfo
	matches, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	for _, match := range matches {
		info, err := os.Lstat(match)
		if err == nil && isExecutable(match) && (latest == nil || info.ModTime().After(latest.ModTime())) {
			program, latest = match, info
		}
	}
	return program
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
