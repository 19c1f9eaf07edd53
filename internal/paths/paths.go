// Package paths compares and resolves paths on this machine.
package paths

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(path, dir string) bool {
	const separator = string(filepath.Separator)
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, separator)+separator)
}

// WithinAnyCase is [Within] for a guard, since many file systems ignore letter case.
func WithinAnyCase(path, dir string) bool { return Within(strings.ToLower(path), strings.ToLower(dir)) }

// Same reports whether two paths lead to one file.
func Same(a, b string) bool {
	if a == b {
		return true
	}
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// Resolve follows the links in as much of path as exists, so that a place can be
// protected before it is made.
func Resolve(path string) string {
	if isResolved(path) {
		return path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(Resolve(parent), filepath.Base(path))
}

// WithinAny reports whether path is [Within] one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// CutHome returns what follows the ~ of "~" or "~/x", and whether path has that form.
// The rest is empty or starts with a separator.
func CutHome(path string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path, false
	}
	return rest, true
}

// ExpandHome puts home in place of a leading ~. Any other path is returned as it is, and so is
// every path if home is empty. Nothing is cleaned, so it serves for a sandbox's paths too.
func ExpandHome(path, home string) string {
	rest, ok := CutHome(path)
	switch {
	case !ok || home == "":
		return path
	case rest == "":
		return home
	}
	return strings.TrimSuffix(home, "/") + rest
}
