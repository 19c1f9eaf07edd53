package agents

import (
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// ExpandPath completes a path of a description that starts with ~ or with a $VARIABLE. It returns ""
// if that variable is not set.
func ExpandPath(path, home string, getenv func(string) string) string {
	if after, ok := strings.CutPrefix(path, "$"); ok {
		name, rest, _ := strings.Cut(after, "/")
		if getenv(name) == "" {
			return ""
		}
		path = filepath.Join(getenv(name), rest)
	}
	return filepath.Clean(paths.ExpandHome(path, home))
}
