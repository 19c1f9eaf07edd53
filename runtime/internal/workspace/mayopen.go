package workspace

import (
	"slices"

	"github.com/hermbox/hermbox/internal/paths"
)

// MayOpen reports whether a setting could open a path that holds no link, for reading or for writing.
func MayOpen(path string, guarded []string, write bool) bool {
	return !slices.ContainsFunc(guarded, func(dir string) bool {
		return checkGuarded(path, []string{paths.Resolve(dir)}, write) != nil
	})
}
