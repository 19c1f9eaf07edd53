// Package workspace decides which of this machine's paths a confined command may
// touch. Everything that it reads in a workspace may have been put there by an
// earlier confined command.
package workspace

import (
	"cmp"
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
	// GitCommon is the repository of a linked worktree or a submodule, which lies outside Root.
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
			return Workspace{Root: root, GitCommon: repositoryOf(root, gitDir)}, nil
		}
		if root == filepath.Dir(root) {
			return Workspace{Root: dir}, nil
		}
	}
}

// repositoryOf returns the repository of a checkout whose .git file leads to gitDir. A confined
// command can point that file anywhere, so the repository must point back.
func repositoryOf(root, gitDir string) string {
	// Nor may what points back be the command's own work.
	if paths.Within(gitDir, root) {
		return ""
	}
	repository, parent := gitDir, filepath.Dir(gitDir)
	switch {
	case filepath.Base(parent) == "worktrees" &&
		pointer(filepath.Join(gitDir, "gitdir"), "") == filepath.Join(root, ".git"):
		repository = filepath.Dir(parent)
	case configuredWorktree(gitDir) != root:
		return ""
	}
	if _, err := os.Stat(filepath.Join(repository, "objects")); err != nil {
		return ""
	}
	return repository
}

// configuredWorktree returns core.worktree, as git writes it for a submodule, or "".
func configuredWorktree(gitDir string) string {
	for _, name := range []string{"config.worktree", "config"} {
		section := ""
		for line := range strings.Lines(readSmall(filepath.Join(gitDir, name), 1<<20)) {
			line = strings.TrimSpace(line)
			if strings.HasPrefix(line, "[") {
				section = line
			}
			if value, ok := strings.CutPrefix(line, "worktree = "); ok && section == "[core]" {
				return resolveFrom(gitDir, strings.NewReplacer(`\\`, `\`, `\"`, `"`, `"`, "").Replace(value))
			}
		}
	}
	return ""
}

// otherWorktrees returns the .git files of the repository's linked worktrees. Git takes a worktree
// whose file it cannot see for a deleted one, and prunes its index and its HEAD.
func (w Workspace) otherWorktrees() (markers []string) {
	if w.Root == "" {
		return nil
	}
	dir := filepath.Join(cmp.Or(w.GitCommon, filepath.Join(w.Root, ".git")), "worktrees")
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	entries, _ := os.ReadDir(dir) // git could not list them either
	for _, entry := range entries {
		gitDir := filepath.Join(dir, entry.Name())
		marker := pointer(filepath.Join(gitDir, "gitdir"), "")
		if filepath.Base(marker) == ".git" && pointer(marker, "gitdir: ") == gitDir {
			markers = append(markers, marker)
		}
	}
	return markers
}

// pointer returns the path that a small regular file holds after a prefix, or "".
func pointer(file, prefix string) string {
	path, ok := strings.CutPrefix(strings.TrimRight(readSmall(file, 4096), "\r\n"), prefix)
	if !ok || path == "" {
		return ""
	}
	return resolveFrom(filepath.Dir(file), path)
}

func resolveFrom(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return paths.Resolve(path)
}

// readSmall returns the start of a regular file, or "".
func readSmall(file string, limit int64) string {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, limit)) // a part of a path leads nowhere
	return string(content)
}
