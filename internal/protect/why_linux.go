package protect

import (
	"path/filepath"

	"github.com/hermbox/hermbox/internal/paths"
)

// Why says whether a jail with this scope takes back what is written to path, and why. It follows
// links, and looks only at the repositories above path and at what a watcher has recorded.
//
// A command may still change a git configuration in harmless ways, and add a worktree.
func Why(scope Scope, path string) (reason string, protected bool) {
	path = filepath.Clean(path)
	target := paths.Resolve(path)
	l, files := newLayout(scope), map[string]version{}
	if scope.rootOf(path) == "" && scope.rootOf(target) == "" {
		return "", false
	}
	for _, root := range scope.outermost() {
		state, _ := scope.Store.load(root) // what is on the disk serves without it
		for _, file := range state.Files {
			files[string(file.Path)] = file.version
			if dir := filepath.Dir(string(file.Path)); filepath.Base(dir) == ".git" {
				l.gitDirs[dir] = true
			}
		}
	}
	next := append(l.explore(path), l.explore(target)...)
	for depth := 0; depth == 0 || len(next) > 0 && depth < maxIncludeDepth; depth++ {
		for _, file := range next {
			r := l.rule(file)
			if r.kind == unprotected {
				continue
			}
			if s, err := look(file, limitFor(r), nil); err == nil && s.Type != "" {
				files[file] = s.describe(r)
			}
		}
		next = nil
		for file, p := range l.resolve(files) {
			if next = append(next, file); p.gitDir {
				next = append(next, filesOfGitDir(file)...)
			}
		}
	}
	for _, candidate := range []string{target, path} {
		r := l.rule(candidate)
		if r.kind == program || (r.kind == gitConfig || r.kind == gitPointer) && !l.gitDirs[candidate] {
			return r.why, true
		}
	}
	return "", false
}

// explore notes the repositories above path, and returns the files that could lead to it.
func (l *layout) explore(path string) (files []string) {
	for dir := filepath.Dir(path); l.rootOf(dir) != "" && dir != "/"; dir = filepath.Dir(dir) {
		has := func(name string) bool { return exists(dir + "/" + name) }
		gitDir := dir + "/.git"
		if fold(filepath.Base(dir)) == ".git" || isGitDir(has) {
			gitDir = dir
		} else if files = append(files, gitDir); !has(".git/HEAD") {
			continue
		}
		l.gitDirs[gitDir] = true
		files = append(files, filesOfGitDir(gitDir)...)
	}
	return files
}

func filesOfGitDir(dir string) []string {
	files := []string{dir + "/config", dir + "/config.worktree", dir + "/commondir", dir + "/hooks"}
	for _, name := range hookNames {
		files = append(files, dir+"/hooks/"+name)
	}
	return files
}
