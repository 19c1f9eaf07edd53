// Package workspace decides which of this machine's paths a confined command may
// touch. Everything that it reads in a workspace may have been put there by an
// earlier confined command.
package workspace

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// A Workspace is the directories of one project, with no links in their paths.
type Workspace struct {
	// Root is the top of the git checkout, or else the directory itself.
	Root string
	// GitCommon is the repository that Root is a linked worktree of, if it is one.
	GitCommon string
}

// Find returns the workspace that holds dir.
func Find(dir string) (Workspace, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return Workspace{}, err
	}
	for root := dir; ; root = filepath.Dir(root) {
		marker := filepath.Join(root, ".git")
		// As in git, an empty .git that somebody left in /tmp makes no checkout of it.
		if _, err := os.Stat(filepath.Join(marker, "HEAD")); err == nil {
			return Workspace{Root: root}, nil
		}
		if gitDir := pointer(marker, "gitdir: "); gitDir != "" {
			return Workspace{Root: root, GitCommon: commonDir(marker, gitDir)}, nil
		}
		if root == filepath.Dir(root) {
			return Workspace{Root: dir}, nil
		}
	}
}

// commonDir returns the repository of a linked worktree. A confined command can point
// its .git file anywhere, so the repository must point back.
func commonDir(marker, gitDir string) string {
	worktrees := filepath.Dir(gitDir)
	if filepath.Base(worktrees) != "worktrees" || pointer(filepath.Join(gitDir, "gitdir"), "") != marker {
		return ""
	}
	// Nor may that file be the command's own work, in a directory of that name.
	if paths.Within(gitDir, filepath.Dir(marker)) {
		return ""
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(worktrees), "objects")); err != nil {
		return ""
	}
	return filepath.Dir(worktrees)
}

// pointer returns the path that a small regular file holds after a prefix, or "".
func pointer(file, prefix string) string {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, 4096)) // a part of a path leads nowhere
	path, ok := strings.CutPrefix(strings.TrimRight(string(content), "\r\n"), prefix)
	if !ok {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	return paths.Resolve(path)
}
