package sandbox

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// jailEnvironment returns the variables that a jail starts from. It shares this machine's programs
// and locales, and nothing else of the user's.
func (t Target) jailEnvironment() []string {
	p := t.Paths()
	env := append(t.Policy.SharedVariables("LANG"), "HOME="+p.Home, "TMPDIR="+p.Temp)
	for _, entry := range t.Policy.SharedVariables("PATH") {
		env = append(env, "PATH="+t.usablePath(strings.TrimPrefix(entry, "PATH=")))
	}
	return env
}

// usablePath leaves out the directories that a confined command cannot read. Bash would find
// a program in one and fail to start it, and never go on to the system's own.
func (t Target) usablePath(path string) string {
	given := t.Paths()
	inSystem := func(dir string) bool { return confine.InSystem(dir) && !paths.WithinAny(dir, t.Spec.Access.Hidden) }
	usable := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool {
		return filepath.IsAbs(dir) && !inSystem(filepath.Clean(dir)) && !given.IsGiven(dir) &&
			!inSystem(paths.Resolve(dir))
	})
	// An empty PATH would mean the current directory.
	return cmp.Or(strings.Join(usable, string(filepath.ListSeparator)), shell.SystemPath)
}
