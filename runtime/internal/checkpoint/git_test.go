//go:build linux

package checkpoint

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const repository = `git init -q; echo 1 >f; git add f; git commit -qm one
	git switch -qc topic; echo t >t; git add t; git commit -qm topic; git switch -q main
	echo 2 >f; git commit -qam two; echo stashed >f; git stash -q; echo staged >s; git add s; echo edited >f; `

// showAll is all that git can show, and fails if an object is missing.
const showAll = `git fsck --no-dangling --no-progress; git for-each-ref; git symbolic-ref HEAD; git log -p --all
	git stash list -p; git status --porcelain; git diff; git diff --cached`

var shortID = regexp.MustCompile(`\b[0-9a-f]{7}\b`)

func TestGitsLossesAreRecovered(t *testing.T) {
	t.Parallel()
	for script, note := range map[string]string{
		`git reset -q --hard HEAD~`:      "branch main moved from ID to ID, staged files changed",
		`git branch -D topic`:            "branch topic deleted",
		`git stash drop`:                 "stash dropped",
		`git commit -qam three`:          "branch main moved from ID to ID, staged files changed",
		`git switch -qc a/b; git tag v1`: "switched to branch a/b, branch a/b created, tag v1 created",
		`git add f`:                      "staged files changed",
		`rm -rf .git`:                    "repository deleted",
		`git gc -q --prune=now`:          "objects packed or deleted",
		`rm -rf .git/objects/??`:         "objects packed or deleted",
		`chmod u+w .git/objects/??/*; truncate -s0 .git/objects/??/*`: "objects overwritten",
		`git branch -D topic; git reflog expire --expire=now --all; git gc -q --prune=now`: "stash dropped, " +
			"branch topic deleted, reflog rewritten, objects packed or deleted",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{}, repository)
			before := p.sh(showAll)
			paths := p.run(script).Paths
			last := paths[len(paths)-1]
			equal(t, "the repository's line", last.Path+": "+shortID.ReplaceAllString(last.Note, "ID"), ".git: "+note)
			for _, c := range paths {
				if strings.HasPrefix(c.Path, ".git/") {
					t.Errorf("%s is listed", c.Path)
				}
			}
			p.undo()
			equal(t, "git's state", p.sh(showAll), before)
			p.redo()
			p.undo()
			equal(t, "git's state after a redo and an undo", p.sh(showAll), before)
		})
	}
}

func TestABranchComesBackAfterItsObjectsWerePruned(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, repository)
	before := p.sh(`git log -p topic`)
	p.run(`git branch -D topic`)
	p.sh(`git reflog expire --expire=now --all; git gc -q --prune=now`)
	p.undo()
	equal(t, "the branch", p.sh(`git fsck --no-dangling --no-progress; git log -p topic`), before)
}

func TestGitsBookkeepingIsNoChangeAndNoConflict(t *testing.T) {
	t.Parallel()
	const looking = `touch -d 2001-01-01 s; git status; git fetch -q . topic; git stash create
		git diff; touch s; git status`
	for _, command := range []string{`git add f`, `git commit -qam three`} {
		p := newProject(t, Limits{}, repository)
		before := p.sh(showAll)
		p.run(command)
		index := p.snapshot()[".git/index"]
		equal(t, "what looking changes", describe(p.run(looking)), nil)
		if p.snapshot()[".git/index"] == index {
			t.Fatal("git did not refresh its index")
		}
		p.undo()
		equal(t, "git's state", p.sh(showAll), before)
	}
}

func TestLaterWorkInGitIsAConflict(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ setup, command, person, conflict string }{
		{repository, `git commit -qm three`, `git commit -q --allow-empty -m mine`, ".git/refs/heads/main"},
		{repository, `git add f`, `echo x >x; git add x`, ".git/index"},
		{repository, `git add f`, `echo x >x; git add -N x`, ".git/index"},
		{repository, `git branch new`, `git pack-refs --all`, ".git/refs/heads/new"},
		{"", `git init -q`, `git commit -q --allow-empty -m mine; rm -f .git/index`, ".git/refs/heads/main"},
	} {
		t.Run(c.person, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{}, c.setup)
			p.run(c.command)
			p.sh(c.person)
			equal(t, "conflicts", p.conflicts(UndoRequest{}), []string{c.conflict})
		})
	}
}

func TestNestedRepositories(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, repository)
	before := p.snapshot()
	equal(t, "a clone", describe(p.run(`git clone -q . inner`)),
		[]string{"added inner", "added inner/f", "added inner/.git (repository created)"})
	p.run(`cd inner; git fetch -q; git status; echo x | git hash-object -w --stdin`)
	cloned := p.snapshot()
	p.run(`rm -rf inner`)
	p.undo()
	equal(t, "the clone", p.snapshot(), cloned)
	p.undo()
	equal(t, "before the clone", p.snapshot(), before)
}

func TestALinkedWorktreeHasItsRepository(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `cd ../beside; `+repository+`git worktree add -q ../project topic
		echo dist >>.git/info/exclude; cd ../project; mkdir dist; echo 1 >dist/kept; echo 2 >dist/built
		git add -f dist/kept`)
	p.restart(func(o *Options) { o.Roots = append(o.Roots, p.beside+"/.git") })
	before := p.sh(showAll)
	p.run(`git reset -q --hard main; git branch -m other`)
	equal(t, "left out", p.leftOut("."), []string{"dist: ignored folder"})
	p.undo()
	equal(t, "git's state", p.sh(showAll), before)
}

func TestUndoRunsNothingFromTheWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, repository+`git config core.fsmonitor 'touch ../ran; false'`)
	p.run(`rm f .git/refs/heads/topic`)
	p.undo()
	p.sh(`test ! -e ../ran; git status; test -e ../ran`)
}

func TestAnyGitCommandsCanBeUndone(t *testing.T) {
	t.Parallel()
	commands := []string{
		`echo $RANDOM >f`, `echo $RANDOM >t`, `git add f t s`, `git commit -qam more`,
		`git commit -q --amend -m $RANDOM`,
		`git reset -q --hard HEAD~`, `git checkout -- .`, `git switch topic`, `git switch -f main`, `git switch -c a/b`,
		`git branch -D topic a/b`, `git merge --no-edit topic`, `git rebase topic`, `git rebase --abort`, `git stash`,
		`git stash pop`, `git stash clear`, `git tag -fam tag v1`, `git pack-refs --all`, `git rm -f f`,
		`git reflog expire --expire=now --all; git gc -q --prune=now`, `git worktree add linked`,
		`git worktree remove -f linked`, `git update-index --index-version 4`,
	}
	for seed := range max(*seeds/5, 1) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(seed), 2))
			p := newProject(t, Limits{}, repository)
			const show = `git fsck --no-dangling --no-progress; git for-each-ref; cat .git/HEAD; git stash list
				git status --porcelain; git diff; git ls-files --stage; git worktree list`
			var states, ran []string
			for i := range 12 {
				before, command := p.sh(show), pick(r, commands...)
				if p.run(fmt.Sprintf("RANDOM=%d; { %s; } || true", i, command)) != nil {
					states, ran = append(states, before), append(ran, command)
				}
			}
			for i, state := range slices.Backward(states) {
				p.undo()
				equal(t, fmt.Sprintf("git's state before the last of %q", ran[:i+1]), p.sh(show), state)
			}
		})
	}
}
