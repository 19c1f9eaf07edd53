// Package paths compares and resolves paths on this machine.
package paths

import (
	"os"
	"path/filepath"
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
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(Resolve(parent), filepath.Base(path))
}
