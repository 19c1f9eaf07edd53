package protect

import (
	"path/filepath"
	"strings"
)

// A kind is a way of judging the changes to a file.
type kind int

const (
	unprotected  kind = iota
	program           // a hook or a project's settings: any change counts
	gitConfig         // only entries that are not harmless count
	gitPointer        // a .git file or commondir: it may lead only to a folder that is protected too
	onTheWay          // a folder on the way to something protected: only a link in its place counts
	instructions      // what an agent reads: only a link to or an import of what commands cannot read counts
)

// A rule says why a path is protected. It applies to anything there but a directory.
type rule struct {
	kind kind
	why  string
	// top is the protected file or folder that the path is, or lies in.
	top string
	// owner is the project or repository that top belongs to. When that goes, so may top.
	owner string
}

// name is what a file has in common with its counterpart in another checkout.
func (r rule) name(path string) string {
	return fold(filepath.Base(r.top) + strings.TrimPrefix(path, r.top))
}

const (
	whyHook    = "git runs it as a hook"
	whyConfig  = "git runs programs that its configuration names"
	whyPointer = "it tells git where to find a repository's configuration and hooks"
	whyLink    = "a link here would change which hooks or settings are used"
)

// A layout knows which paths of a scope are protected.
type layout struct {
	Scope
	// gitDirs are the folders that look like repositories.
	gitDirs map[string]bool
	references
}

func newLayout(scope Scope) *layout {
	return &layout{Scope: scope, gitDirs: map[string]bool{}}
}

// rule returns the rule for a path, of kind unprotected if there is none.
func (l *layout) rule(path string) rule {
	r := l.ruleUnlessOpen(path)
	if (r.kind == unprotected || r.kind == onTheWay) && l.isRead(path) {
		r = rule{instructions, whyInstructions, path, filepath.Dir(path)}
	}
	if r.kind != unprotected && opens(l.Open, path, r) {
		return rule{}
	}
	return r
}

// ruleUnlessOpen goes down from the root. It runs for every file that a command makes.
func (l *layout) ruleUnlessOpen(path string) rule {
	root := l.rootOf(path)
	if root == "" || root == path {
		return rule{}
	}
	var found rule
	dir, parent, inPackages := root, "", false
	whole, folded := fold(path), fold(root)
	if place := l.places[folded]; place.kind == program {
		found = rule{program, place.why, root, root}
	}
	for name := range strings.SplitSeq(path[len(root)+1:], "/") {
		here, inGitDir := path[:len(dir)+1+len(name)], parent == ".git" || l.isGitDir(dir, folded)
		name = fold(name)
		folded = whole[:len(folded)+1+len(name)]
		last := len(here) == len(path)
		place := l.places[folded]

		switch {
		case parent == ".claude" && found.top == dir && name == "worktrees" && !last:
			found = rule{} // whole checkouts, in which other jails may be working
		case found.kind == program:
		case place.kind == program:
			found = rule{program, place.why, here, dir}
		case inGitDir && name == "hooks":
			found = rule{program, whyHook, here, dir}
		case !inPackages && toolOf(parent, name) != "":
			found = rule{program, toolOf(parent, name) + " runs what it says, outside the jail", here, dir}
		case last && (place.kind == gitConfig || inGitDir && (name == "config" || name == "config.worktree")):
			return rule{gitConfig, whyConfig, here, dir}
		case last && (place.kind == gitPointer || name == ".git" || inGitDir && name == "commondir"):
			return rule{gitPointer, whyPointer, here, dir}
		case inGitDir && (name == "worktrees" || name == "modules"):
			found = rule{onTheWay, whyLink, here, dir}
		case last && place.kind == onTheWay:
			return rule{onTheWay, whyLink, here, dir}
		case last && !inPackages && found.kind == unprotected && holdsInstructions(name):
			return rule{instructions, whyInstructions, here, dir}
		}
		dir, parent, inPackages = here, name, inPackages || holdsPackages(parent, name)
	}
	if found.kind == program && isInert(parent, found.why == whyHook) && l.places[folded].kind != program {
		return rule{}
	}
	return found
}

// isInert reports whether nothing runs a file, although it lies among hooks or settings: it is a
// sample that git init makes, or the swap file of the user's Vim.
func isInert(name string, amongHooks bool) bool {
	if amongHooks {
		return strings.HasSuffix(name, ".sample")
	}
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".swp")
}

func (l *layout) isGitDir(path, folded string) bool {
	return l.gitDirs[path] || l.places[folded].gitDir
}

// checkoutOf returns the work tree that holds path, and its repository, or "" for both.
func (l *layout) checkoutOf(path string) (checkout, gitDir string) {
	for dir := filepath.Dir(path); l.rootOf(dir) != "" && !l.isGitDir(dir, fold(dir)); dir = filepath.Dir(dir) {
		if gitDir := l.checkouts[dir]; gitDir != "" {
			return dir, gitDir
		}
	}
	return "", ""
}
