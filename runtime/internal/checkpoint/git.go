package checkpoint

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
	"github.com/hermbox/hermbox/runtime/internal/rebuilt"
)

// A role is what a path is to git.
type role int

const (
	notGit      role = iota // outside a git directory, or an ordinary file in one, such as a hook
	gitDir                  // the git directory itself
	gitObject               // never changes once written. An undo puts these back, and leaves new ones.
	gitRef                  // a branch, a tag, HEAD or the stash
	gitIndex                // what is staged
	gitState                // of a merge, a rebase or a linked worktree
	gitLog                  // a reflog: only losing some of it counts as a change
	gitIncident             // written in passing. It is never a change by itself, and never a conflict.
)

// roleOf takes the length of the git directory's path, as in [edit].
func roleOf(path string, repo int) role {
	if repo == 0 {
		return notGit
	}
	if len(path) == repo {
		return gitDir
	}
	name := path[repo+1:]
	rest, inWorktree := strings.CutPrefix(name, "worktrees/")
	if inWorktree {
		_, name, _ = strings.Cut(rest, "/")
	}
	first, _, _ := strings.Cut(name, "/")
	switch first {
	case "FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "TAG_EDITMSG", "gc.pid", "gc.log", "gitk.cache",
		"rr-cache", "fsmonitor--daemon", "fsmonitor--daemon.ipc":
		return gitIncident
	}
	switch {
	case strings.HasSuffix(name, ".lock"), name == "info/refs", name == "objects/info/packs",
		within(name, "refs/prefetch"), strings.HasPrefix(name, "objects/info/commit-graph"),
		strings.HasPrefix(name, "objects/pack/multi-pack-index"), first == "objects" && strings.Contains(name, "/tmp_"):
		return gitIncident
	case within(name, "objects/info"):
		return notGit
	case first == "objects", first == "lfs", strings.HasPrefix(name, "sharedindex."):
		return gitObject
	case first == "refs", first == "reftable", name == "HEAD", name == packedRefs, name == "logs/refs/stash":
		return gitRef
	case first == "logs":
		return gitLog
	case name == "index":
		return gitIndex
	case inWorktree && name != "config.worktree", strings.HasSuffix(name, "_HEAD"), strings.HasPrefix(name, "MERGE_"),
		strings.HasPrefix(name, "BISECT_"), strings.HasPrefix(first, "rebase-"), first == "sequencer":
		return gitState
	}
	return notGit
}

func (e edit) role() role { return roleOf(e.path, e.repo) }

// bookkeeping reports whether an undo passes over the edit, rather than fail, if the path has changed again.
func (e edit) bookkeeping() bool {
	switch e.role() {
	case gitLog, gitIncident, gitObject:
		return true
	case gitDir:
		return false
	}
	return e.repo > 0 && e.old.typ == absent && e.new.typ == folder
}

// matters reports whether the edit is a change even if there is no other.
func (e edit) matters() bool {
	if e.old.untracked && rebuilt.Litter(e.old.name) {
		return false
	}
	switch e.role() {
	case gitIncident:
		return false
	case gitObject:
		return e.old.typ == regular || e.old.typ == folder && e.new.typ == folder
	case gitLog:
		return e.old.typ == regular && e.new.stamp.size <= e.old.stamp.size
	}
	if e.old.typ == absent || e.old.typ == special {
		return e.new.typ != absent && e.new.typ != special && e.new.omitted != Ignored && !e.bookkeeping()
	}
	return true
}

// looksLikeGitDir takes sorted names.
func looksLikeGitDir(names []string) bool {
	return has(names, "HEAD") && has(names, "objects") && has(names, "refs") && !has(names, ".git")
}

func has(sorted []string, name string) bool {
	_, ok := slices.BinarySearch(sorted, name)
	return ok
}

// sameStaged reports whether two versions of git's index differ only in what `git status` refreshes. With
// core.splitIndex a refresh can move entries between two files, which then counts as a change.
func sameStaged(a, b []byte) bool {
	x, errA := gitfile.Staged(a)
	y, errB := gitfile.Staged(b)
	return errA == nil && errB == nil && x == y
}
