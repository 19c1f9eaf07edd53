package protect

import (
	"path"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/textfile"
)

// ReadOnly returns the paths that the jail should mount read-only: the hooks of each root's own
// repository, and the settings at the top of a root that git ignores.
//
// The rest is left to the watcher, since a mount would break ordinary work. Git replaces its
// configuration by renaming, a checkout or stash that cannot write a file stops half way, and a
// nested repository must stay removable.
func (w *Watcher) ReadOnly() []string { return slices.Clone(w.readOnly) }

func (w *Watcher) chooseReadOnly() error {
	t := w.tree
	for _, root := range t.outermost() {
		top := t.folders[root]
		if top == nil {
			continue
		}
		for _, gitDir := range []string{root, root + "/.git"} {
			if t.gitDirs[gitDir] && t.folders[gitDir+"/hooks"] != nil {
				w.readOnly = append(w.readOnly, gitDir+"/hooks")
			}
		}
		for name := range settings {
			if (top.children[name] != nil || top.files[name]) && w.gitLeavesAlone(root, name) {
				w.readOnly = append(w.readOnly, root+"/"+name)
			}
		}
	}
	w.indexes.loaded = nil
	w.readOnly = slices.DeleteFunc(w.readOnly, func(path string) bool {
		isOpened := slices.ContainsFunc(t.Open, func(open string) bool { return paths.Within(open, path) })
		return isOpened || t.folders[path+"/worktrees"] != nil
	})
	slices.Sort(w.readOnly)

	// A process that is older than a mount may have a way round it, and so has a hard link.
	p := w.activity.presence
	if !w.activity.jail.Mounts || w.activity.hasProcesses() {
		return nil
	}
	p.ReadOnly = slices.DeleteFunc(slices.Clone(w.readOnly), func(path string) bool {
		return t.folders[path] == nil || w.holdsHardLink(path)
	})
	if err := p.writeReach(); err != nil {
		return err
	}
	p.MountsHold, w.activity.mounted = true, slices.Clone(p.ReadOnly)
	return p.write()
}

func (w *Watcher) holdsHardLink(dir string) bool {
	for path := range w.trust.files {
		if !paths.Within(path, dir) {
			continue
		}
		if stat, err := lstat(path); err != nil || stat.Nlink > 1 {
			return true
		}
	}
	return false
}

// gitLeavesAlone reports whether a name at the top of a root holds only what git ignores.
// It knows only simple patterns: a miss costs a mount, and the watcher still guards the path.
func (w *Watcher) gitLeavesAlone(root, name string) bool {
	gitDir := w.tree.checkouts[root]
	if gitDir == "" {
		return !w.tree.gitDirs[root]
	}
	if index := w.indexes.of(root); index != nil {
		for tracked := range index.Files {
			if paths.Within(tracked, name) {
				return false
			}
		}
	}
	patterns := w.ignorePatterns(root, gitDir)
	if ignores(patterns, name) {
		return true
	}
	// Claude Code, for one, has git ignore its file and not its folder.
	ignored := false
	for file := range w.trust.files {
		if !paths.Within(file, root+"/"+name) {
			continue
		}
		if ignored = ignores(patterns, file[len(root)+1:]); !ignored {
			break
		}
	}
	return ignored
}

// ignorePatterns returns the lines that apply at the top of a checkout, the weakest first.
func (w *Watcher) ignorePatterns(root, gitDir string) []string {
	text, _ := textfile.Read(w.tree.excludes).Text() // then it ignores nothing
	for _, file := range []string{gitDir + "/info/exclude", root + "/.gitignore"} {
		s, _ := look(file, maxGitFile, nil) // the same
		text += "\n" + string(s.content)
	}
	return strings.Split(text, "\n")
}

// ignores reports whether patterns name a file, or a folder above it.
func ignores(patterns []string, file string) bool {
	ignored := false
	for _, line := range patterns {
		pattern, negated := strings.CutPrefix(strings.TrimSpace(line), "!")
		pattern = strings.TrimSuffix(pattern, "/")
		name := file
		if !strings.Contains(pattern, "/") {
			name = path.Base(file)
		}
		if match, _ := path.Match(strings.TrimPrefix(strings.TrimPrefix(pattern, "**/"), "/"), name); match {
			ignored = !negated
		}
	}
	return ignored || strings.Contains(file, "/") && ignores(patterns, path.Dir(file))
}
