package approval

import (
	"path"
	"slices"
	"strings"
)

// An ignoresState says what the command has so far done to the files that tell git what to ignore.
type ignoresState int

const (
	ignoresKept     ignoresState = iota
	ignoresReverted              // any edits to them are gone
	ignoresReplaced
)

func (c *checker) git(global commandLine) {
	// "git push*" also means "git -C repo push".
	c.denyCommand("git", global.operands)
	c.inDirs(global.values("-C --work-tree"), func() {
		verb := global.operand(0)
		line := parseLine(global.after(1), "-e -o -b -B -s --exclude --source --orphan")
		if line.has("-h --help --dry-run") || line.has("-n") && oneOf(verb, "clean push prune rm reflog mv") {
			return
		}
		c.ignores = max(c.ignores, c.effectOnIgnores(verb, line, global.after(1)))
		switch {
		case verb == "push":
			c.flagOutsideIf(pushRewrites(line), ruleGit)
		case verb == "clean":
			c.gitClean(line)
		case verb == "submodule" && slices.Contains(global.operands, "foreach"):
			command := parseLeading(global.after(slices.Index(global.operands, "foreach")+1), "").operands
			c.script(strings.Join(command, " "))
		case verb == "worktree" && line.operand(0) == "remove" && line.has("-f --force"):
			c.flag(ruleGit)
			c.lose(Loss{Kind: LoseTree, Dangerous: true}, line.after(1)...)
		case c.gitDiscardsEdits(verb, line, global.after(1)):
			c.flag(ruleGit)
			c.loseEdits(verb, line)
		case gitDiscardsHistory(verb, line):
			c.flag(ruleGit)
			c.lose(Loss{Kind: LoseHistory, Follow: true, Dangerous: true}, ".")
			c.lose(Loss{Kind: LoseHistory, Follow: true, Dangerous: true}, global.values("--git-dir")...)
		}
	})
}

func (c *checker) effectOnIgnores(verb string, line commandLine, args []string) ignoresState {
	namesCommit := len(line.operands) > 0 && !oneOf(line.operands[0], "HEAD @")
	switch {
	case verb == "reset" && line.has("--hard") && namesCommit, verb == "revert",
		verb == "switch" && !line.has("-c --create"),
		verb == "checkout" && namesCommit && !c.checksOutFiles(line, args):
		return ignoresReplaced
	case verb == "stash" || c.gitDiscardsEdits(verb, line, args):
		return ignoresReverted
	}
	return ignoresKept
}

// loseEdits keeps to the paths that git is given, where those are plain.
func (c *checker) loseEdits(verb string, line commandLine) {
	plain := len(line.operands) > 0 && !strings.ContainsAny(strings.Join(line.operands, ""), globCharacters+":"+unknown)
	if plain && (oneOf(verb, "restore rm") || verb == "checkout" && !line.has("-f -p --force --patch")) {
		c.lose(Loss{Kind: LoseEdits, Dangerous: true}, line.operands...)
	} else {
		c.lose(Loss{Kind: LoseAllEdits, Follow: true, Dangerous: true}, ".")
	}
}

func pushRewrites(line commandLine) bool {
	return line.has("-f -d --force-with-lease --mirror --delete --prune") ||
		slices.ContainsFunc(line.operands, func(ref string) bool { return strings.IndexAny(ref, "+:") == 0 })
}

// gitClean needs no -f to match, since a setting can stand in for that.
func (c *checker) gitClean(line commandLine) {
	c.flag(ruleGit)
	loss := Loss{Kind: LoseUntracked, Follow: true, Dangerous: true, Reverted: c.ignores == ignoresReverted}
	if line.has("-x -X") || c.ignores == ignoresReplaced {
		loss.Kind = LoseTree
	}
	if !line.has("-X") { // which would delete just these
		loss.Except = plainNames(line.values("-e --exclude"))
	}
	if len(line.operands) == 0 {
		c.lose(loss, ".")
	}
	for _, pathspec := range line.operands {
		if strings.HasPrefix(pathspec, ":") {
			pathspec = unknown
		} else if isGlob(pathspec) { // it matches at any depth
			pathspec = "./" + unknown + "/" + path.Base(pathspec)
		}
		c.lose(loss, pathspec)
	}
}

// plainNames returns those of a tool's patterns that match a name at any depth.
func plainNames(patterns []string) (names []string) {
	for _, pattern := range patterns {
		if name := strings.TrimSuffix(pattern, "/"); !strings.ContainsAny(name, "/!"+unknown) {
			names = append(names, name)
		}
	}
	return names
}

func (c *checker) gitDiscardsEdits(verb string, line commandLine, args []string) bool {
	forced := line.has("-f --force")
	switch verb {
	case "reset":
		return line.has("--hard --merge")
	case "restore":
		return !line.has("-S --staged") || line.has("-W --worktree")
	case "checkout":
		return forced || line.has("-p --patch --ours --theirs --pathspec-from-file") || c.checksOutFiles(line, args)
	case "switch":
		return line.has("-f --discard-changes") || len(line.values("--force")) > 0
	case "rm":
		return forced && !line.has("--cached")
	case "checkout-index", "mv":
		return forced
	case "read-tree":
		return line.has("-u") && line.has("--reset")
	case "submodule":
		return forced && oneOf(line.operand(0), "deinit update")
	}
	return false
}

// fileTypes are endings that a file's name has far more often than a branch's.
const fileTypes = ".go .py .js .jsx .ts .tsx .c .h .cc .cpp .rs .java .kt .rb .php .cs .swift .sh .md .txt .json " +
	".yaml .yml .toml .xml .html .css .sql .lock .mod .sum"

// checksOutFiles tells git checkout's paths from its branches.
func (c *checker) checksOutFiles(line commandLine, args []string) bool {
	if i := slices.Index(args, "--"); i >= 0 {
		return i+1 < len(args)
	}
	if len(line.operands) != 1 || line.has("-b -B -t --orphan --track --detach") {
		return len(line.operands) > 1
	}
	name := line.operands[0]
	switch {
	case oneOf(name, "- main master trunk develop"):
		return false
	case strings.HasPrefix(name, foundFiles) || c.bulk:
		return true
	}
	noBranch := strings.IndexAny(name, "./:") == 0 || strings.HasSuffix(name, "/") || isGlob(name)
	return noBranch || oneOf(path.Ext(name), fileTypes) || c.exists(name)
}

func gitDiscardsHistory(verb string, line commandLine) bool {
	switch verb {
	case "branch":
		return line.has("-D") || line.has("-d --delete") && line.has("-f --force")
	case "stash":
		return oneOf(line.operand(0), "drop clear")
	case "reflog":
		return oneOf(line.operand(0), "expire delete drop")
	case "gc":
		return slices.ContainsFunc(line.values("--prune"), func(age string) bool { return oneOf(age, "now all") })
	case "update-ref":
		return line.has("-d")
	}
	return oneOf(verb, "prune filter-branch filter-repo")
}

// discardingVerbs lose work in other version control tools: always, or with one of the options.
var discardingVerbs = []struct{ tools, verbs, options string }{
	{"hg sl", "revert purge clean strip rollback", ""},
	{"hg sl", "update up checkout co goto", "-C --clean"},
	{"hg sl", "remove rm", "-f --force"},
	{"hg sl", "shelve", "-d --delete --cleanup"},
	{"svn", "revert", ""},
	{"svn", "cleanup", "--remove-unversioned --remove-ignored"},
	{"svn", "delete del remove rm", "--force"},
	{"jj", "restore abandon", ""},
	{"bzr brz", "revert clean-tree", ""},
	{"fossil p4", "revert clean", ""},
	{"darcs", "revert obliterate", ""},
	{"cvs", "update up", "-C"},
}

func (c *checker) otherVersionControl(name string, args []string) {
	for _, d := range discardingVerbs {
		if !oneOf(name, d.tools) {
			continue
		}
		line := parseLine(args, "-R --repository --cwd --config")
		if !oneOf(line.operand(0), d.verbs) || d.options != "" && !line.has(d.options) ||
			line.has("-h -n --help --dry-run --print") {
			continue
		}
		c.flag(ruleVersionControl)
		c.flagOutsideIf(name == "p4" || strings.Contains(line.operand(1), "://"), ruleVersionControl)
		loss := Loss{Kind: LoseAllEdits, Follow: true, Dangerous: true}
		if strings.Contains(line.operand(0), "clean") || line.operand(0) == "purge" {
			loss.Kind = LoseTree // these tools have their own lists of what is ignored
		}
		c.inDirs(line.values("--repository --cwd"), func() { c.lose(loss, ".") })
	}
}
