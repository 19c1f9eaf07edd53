package atrisk

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

const (
	maxIndex      = 64 << 20
	maxIgnoreFile = 1 << 20
)

// hasEditedIgnores reports whether discarding the workspace's edits may change what git ignores.
func (f *Files) hasEditedIgnores() bool {
	root := f.Roots[0]
	gitDir := filepath.Join(root, ".git")
	if pointer, ok := strings.CutPrefix(string(readStart(gitDir, 4096)), "gitdir: "); ok {
		if gitDir = strings.TrimSpace(pointer); !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(root, gitDir)
		}
	}
	isIgnoreFile := func(name string) bool { return path.Base(name) == ".gitignore" }
	index, err := gitfile.ParseIndex(readStart(filepath.Join(gitDir, "index"), maxIndex), isIgnoreFile)
	if err != nil {
		return true
	}
	for name := range index.Files {
		// One that is missing ignores nothing now.
		file := filepath.Join(root, name)
		if f.View.Exists(file) && !index.Holds(name, readStart(file, maxIgnoreFile)) {
			return true
		}
	}
	return false
}
