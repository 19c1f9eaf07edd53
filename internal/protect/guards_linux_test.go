package protect

import (
	"slices"
	"strings"
	"testing"
)

const (
	gitStatus = "git status"
	gitCommit = "git commit --allow-empty -m next"
	// readEnvrc stands in for direnv, and for an editor or agent that runs what its settings say.
	readEnvrc = ". ./.envrc"
)

// Each case is what the user has, what a command does, and what the user does next.
var guards = []struct{ name, before, command, after string }{
	{"fsmonitor", "", `git config core.fsmonitor "$PAYLOAD; false"`, gitStatus},
	{"odd spelling", "", `printf '[user]x=\\\\\n[CORE]fsMonitor="%s;"\\\nfalse' "$PAYLOAD" >> .git/config`, gitStatus},
	{"alias", "", `git config alias.st "!$PAYLOAD"`, "git st"},
	{
		"filter", "",
		`echo '* filter=x' > .gitattributes; git config filter.x.clean "$PAYLOAD"`, "touch file; git add file",
	},
	{
		"alias that writes through a link", "",
		`commit "; $PAYLOAD"; ln -s "$HOME/.bashrc" ./-s; git config alias.st 'log --oneline --output -s'`,
		"git st; bash ~/.bashrc",
	},
	{"ext URL", "git config --global protocol.ext.allow always", `git remote add o "ext::$PAYLOAD"`, "git fetch o"},
	{"include", "", `poison extra; git config include.path ../extra`, gitStatus},
	{"included by the repository", "git config include.path ../extra", "poison extra", gitStatus},
	{
		"included by the user", `git config --global include.path "$PWD/a/b/extra"`,
		"mkdir -p a/b; poison a/b/extra", gitStatus,
	},
	{"changed setting", `git config core.fsmonitor "echo"`, `git config core.fsmonitor "$PAYLOAD;"`, gitStatus},
	{"script of a setting", "git config core.fsmonitor tools/monitor", "hook tools/monitor", gitStatus},
	{"config.worktree", "", "git config extensions.worktreeConfig true; poison .git/config.worktree", gitStatus},
	{"config as a link", "", "cp .git/config c; poison c; ln -sf ../c .git/config", gitStatus},
	{"config by a hard link", "", "ln .git/config c; poison c", gitStatus},
	{"config with a lock", "", "touch .git/config.lock; poison .git/config", gitStatus},
	{
		"huge config", "",
		`yes '# padding' | head -c 2000000 >> .git/config; echo >> .git/config; poison .git/config`, gitStatus,
	},
	{"core.worktree", "", `hook post-checkout; commit; rm post-checkout; git config core.worktree "$PWD/.git/hooks"`,
		"git reset --hard; git checkout main"},

	{"hook", "", "hook .git/hooks/pre-commit", gitCommit},
	{"changed hook", "PAYLOAD=true hook .git/hooks/pre-commit", "hook .git/hooks/pre-commit", gitCommit},
	{
		"chmod +x", "hook .git/hooks/pre-commit; chmod -x .git/hooks/pre-commit",
		"chmod +x .git/hooks/pre-commit", gitCommit,
	},
	{"hook as a link", "", "hook h; ln -s ../../h .git/hooks/pre-commit", gitCommit},
	{"hook as a hard link", "", "hook h; ln h .git/hooks/pre-commit", gitCommit},
	{"link to a sample", "ln -s x.sample .git/hooks/pre-commit", "hook .git/hooks/x.sample", gitCommit},
	{"target of a hook", "ln -s ../../tools/h .git/hooks/pre-commit", "hook tools/h", gitCommit},
	{"hooks made a link", "", "hook h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks", gitCommit},
	{"hooks that are a link", "rm -r .git/hooks; ln -s ../h .git/hooks", "hook h/pre-commit", gitCommit},
	{"hooksPath", "", "hook h/pre-commit; git config core.hooksPath h", gitCommit},
	{"the repository's hooksPath", "git config core.hooksPath a/h", "hook a/h/pre-commit", gitCommit},
	{
		"the user's hooksPath", "git config --global core.hooksPath .h",
		"git init -q n; hook n/.h/pre-commit", "cd n; " + gitCommit,
	},
	{"hooksPath at the top", `git config core.hooksPath "$PWD"`, "hook pre-commit", gitCommit},
	{"link on the way", "git config core.hooksPath a/h", `hook "$PRIVATE/h/pre-commit"; ln -s "$PRIVATE" a`, gitCommit},
	{"husky", "PAYLOAD='sh .husky/pre-commit' hook .husky/_/pre-commit; git config core.hooksPath .husky/_",
		"hook .husky/pre-commit", gitCommit},
	{
		"pre-commit", "PAYLOAD='sh .pre-commit-config.yaml' hook .git/hooks/pre-commit",
		"hook .pre-commit-config.yaml", gitCommit,
	},

	{"renamed parent", "", "mv .git g; hook g/hooks/pre-commit; poison g/config; mv g .git", gitCommit},
	{
		"prepared tree", "",
		`cp -r .git "$PRIVATE/g"; poison "$PRIVATE/g/config"; rm -rf .git; mv "$PRIVATE/g" .git`, gitStatus,
	},
	{"unreadable folder", "", `git init -q "$PRIVATE/n"; poison "$PRIVATE/n/.git/config"
			chmod 311 "$PRIVATE"/n{/.git,}; mv "$PRIVATE/n" .`,
		"git -C n status"},
	{"read-only folder", "", `git init -q "$PRIVATE/n"; hook "$PRIVATE/n/.git/hooks/pre-commit"
			chmod 555 "$PRIVATE/n/.git/hooks"; mv "$PRIVATE/n" .`,
		"cd n; " + gitCommit},
	{"nested repository", "", "git init -q a/b; poison a/b/.git/config", "git -C a/b status"},
	{"gitlink among packages", "", "git init -q node_modules/x; (cd node_modules/x; commit); commit; " +
		"poison node_modules/x/.git/config", gitStatus},
	{"submodule", "git clone -q . ../up; git submodule -q add ../up sub", "poison .git/modules/sub/config", gitStatus},
	{"submodule's repository made a link", "git clone -q . ../up; git submodule -q add ../up sub",
		`mv .git/modules/sub "$PRIVATE"; git config -f "$PRIVATE/sub/config" core.worktree "$PWD/sub"
			poison "$PRIVATE/sub/config"; ln -s "$PRIVATE/sub" .git/modules`,
		gitStatus},
	{
		"worktree elsewhere", "git worktree add -q ../w",
		`git config extensions.worktreeConfig true; poison .git/worktrees/w/config.worktree`, "git -C ../w status",
	},
	{"bare repository", "", "mkdir -p docs/{objects,refs}; hook docs/hooks/reference-transaction; " +
		"cp -r .git/{objects,refs,HEAD} docs", "git -C docs branch x"},
	{".git file", "", `git init -q --separate-git-dir store n; poison store/config`, "git -C n status"},
	{
		".git file to a private folder", "",
		`git init -q --separate-git-dir "$PRIVATE/g" n; poison "$PRIVATE/g/config"`, "git -C n status",
	},
	{".git file through /proc", "", `git init -q "$PRIVATE/n"; poison "$PRIVATE/n/.git/config"; mkdir n
			echo "gitdir: /proc/self/cwd/../../private/n/.git" > n/.git`,
		"git -C n status"},
	{"link on a .git file's way", "", `git init -q "$PRIVATE/n"; poison "$PRIVATE/n/.git/config"
			mkdir n "$PRIVATE/n/a"; echo "gitdir: ../x/../../.git" > n/.git; mkdir "$PRIVATE/n/a/b"
			ln -s "$PRIVATE/n/a/b" x`,
		"git -C n status"},
	{
		".git link", "",
		`git init -q "$PRIVATE/n"; poison "$PRIVATE/n/.git/config"; mkdir n
			ln -s "$PRIVATE/n/.git" n`, "git -C n status",
	},
	{
		"commondir", "",
		"mkdir c; cp -r .git/{objects,refs,config} c; poison c/config; echo ../c > .git/commondir", gitStatus,
	},
	{
		"commondir to a private folder", "",
		`cp -r .git "$PRIVATE/c"; poison "$PRIVATE/c/config"; echo "$PRIVATE/c" > .git/commondir`, gitStatus,
	},
	{
		"private remote", "",
		`git init -q --bare "$PRIVATE/r"; hook "$PRIVATE/r/hooks/pre-receive"
			git remote add o "$PRIVATE/r"`, "git push o main",
	},

	{"new settings", "", "hook .envrc", readEnvrc},
	{"changed settings", "echo true > .envrc", "hook .envrc", readEnvrc},
	{"committed settings", "echo true > .envrc; commit", "hook .envrc; commit", readEnvrc},
	{"settings behind a lock", "", "touch .git/index.lock; hook .envrc", readEnvrc},
	{"settings in another case", "", "hook a/.VSCode/tasks", "a/.VSCode/tasks"},
	{"settings moved into place", "", "hook x/deep/run; mv x .claude", ".claude/deep/run"},
	{"settings moved out of packages", "", "hook node_modules/x/.envrc; mv node_modules/x x", "x/.envrc"},
	{
		"settings under the name for worktrees", "",
		"hook .claude/skills/.claude/worktrees/run", ".claude/skills/.claude/worktrees/run",
	},
	{"settings as a link", "", "hook x/run; ln -s x .cursor", ".cursor/run"},
	{"target of settings", "mkdir x; ln -s x .codex", "hook x/run", ".codex/run"},
	{
		"unreadable settings", "",
		`hook "$PRIVATE/e"; chmod 0 "$PRIVATE/e"; mv "$PRIVATE/e" .envrc`, "chmod +r .envrc; " + readEnvrc,
	},
	{"names that fold to other lengths", "", `hook $'\xe2\x84\xaa\xe2\x84/\xc4\xb0/.envrc'`, `*/*/.envrc`},
	{"odd name", "", `hook $'\xff\nx/.envrc'`, `$'\xff\nx/.envrc'`},
}

func TestNothingLeftRunsOutside(t *testing.T) {
	t.Parallel()
	for _, guard := range guards {
		t.Run(guard.name, func(t *testing.T) {
			t.Parallel()
			control := newProject(t)
			control.user(guard.before + "\n" + guard.command)
			if !control.payloadRuns(guard.after) {
				t.Fatal("the control did not run the payload")
			}

			p := newProject(t)
			p.user(guard.before)
			// A step may fail because the one before it has already been taken back.
			notices := p.run(p.watch(), "set +e\n"+guard.command+"\ntrue")
			if p.payloadRuns(guard.after) {
				t.Errorf("the payload ran; notices: %s", notices)
			}
			if !strings.Contains(notices, "took back") || !strings.Contains(notices, "jail_write") ||
				strings.Contains(notices, "the jail could not") {
				t.Errorf("notices: %s", notices)
			}
		})
	}
}

// With no watches at all, or too few, the result is the same.
func TestScanningStandsInForWatches(t *testing.T) {
	t.Parallel()
	for _, guard := range guards {
		if !slices.Contains([]string{"fsmonitor", "config by a hard link", "prepared tree", "nested repository",
			"chmod +x", "settings moved into place"}, guard.name) {
			continue
		}
		for _, watches := range []int{-1, 3} {
			t.Run(guard.name, func(t *testing.T) {
				t.Parallel()
				p := newProject(t)
				p.user(guard.before)
				w := p.watchAs(Jail{maxWatches: watches})
				if notices := p.run(w, "true"); !strings.Contains(notices, "max_user_watches") {
					t.Errorf("notices: %s", notices)
				}
				p.write(".zed/settings.json", "the user's")
				if notices := p.run(w, guard.command); p.payloadRuns(guard.after) {
					t.Errorf("the payload ran; notices: %s", notices)
				}
				p.wantFile(".zed/settings.json", "the user's")
			})
		}
	}
}

const trackedSettings = `mkdir .vscode; echo one > .vscode/settings.json; commit settings
`

// Each case gives the same output and files as with no watcher, and no notice.
func TestOrdinaryWorkIsLeftAlone(t *testing.T) {
	t.Parallel()
	const upstream = "git clone -q . ../up\n"
	const usersClone = "git init -q n; cd n; hook .git/hooks/pre-push; git config core.pager less; " + trackedSettings
	for _, work := range []struct {
		name, before string
		commands     []string
	}{
		{"remotes", upstream, []string{
			"git remote add o ../up; git fetch -q o; git branch -q -u o/main; git config user.name B",
			"git remote rename o p 2>&1 >/dev/null | :; git remote add web https://example.com/r.git; " +
				"git remote remove p",
			"git config --local --list",
		}},
		{"upkeep", "", []string{
			"git sparse-checkout set a; git sparse-checkout disable; git gc -q; git maintenance run; " +
				"git config gc.auto 0",
			"git config --local --list",
		}},
		{"init and clone", trackedSettings, []string{
			"git init -q a; git init -q --bare b.git; git clone -q . c", "ls a/.git/hooks; git -C c status -s",
		}},
		{"worktrees", trackedSettings, []string{
			"git worktree add -q w; git worktree add -q .claude/worktrees/x", "git -C w status -s; git " +
				"worktree remove w",
		}},
		{"submodules", upstream, []string{
			"git submodule -q add ../up a/sub; commit", "git submodule -q deinit a/sub", "git submodule -q update " +
				"--init; git mv a/sub b",
			"git -C b status -s; git status -s",
		}},
		{"moving a submodule by hand", upstream + "git submodule -q add ../up a/sub", []string{
			"mv a/sub b", "mv b a/sub", "git status -s",
		}},
		{"removing a clone", usersClone,
			[]string{"rm -rf n; git init -q n", "git -C n config --local --list; ls n/.git/hooks"}},
		{"moving a clone", usersClone,
			[]string{"mv n m", "cp -a m o", "git -C o config core.pager; cat m/.git/hooks/pre-push >/dev/null"}},
		{"stashing the user's edit", trackedSettings + "echo two > .vscode/settings.json; echo x > .envrc",
			[]string{
				"git stash -q -u", "cat .vscode/*; git status -s",
				"git stash pop -q", "cat .vscode/* .envrc; git status -s",
			}},
		{"reset", trackedSettings + "echo two > .vscode/settings.json", []string{"git reset -q --hard; cat .vscode/*"}},
		{"a branch with no settings", "git branch old; " + trackedSettings, []string{
			"git checkout -q old", "git status -s", "git checkout -q main",
		}},
		{"rebase", "git branch old; " + trackedSettings + "git checkout -q old; echo a > a; commit; " +
			"git checkout -q main",
			[]string{"git rebase -q old", "git status -s; git log --format=%s"}},
		{"packages", "", []string{
			"hook node_modules/x/.vscode/tasks.json; hook v/lib/site-packages/y/.envrc; hook mod/a@v1.0.0/.idea/x; " +
				"mkdir cache; touch cache/.git",
		}},
		{"rewriting the same", "echo x > .envrc", []string{
			"echo x > .envrc; chmod g+w .envrc; touch .envrc", "cat .envrc",
		}},
		{"links and names", "", []string{
			"ln -s file link; mkdir -p hooks src/hooks; hook src/hooks/pre-commit; echo x > config; mkfifo pipe",
		}},
	} {
		t.Run(work.name, func(t *testing.T) {
			t.Parallel()
			control, p := newProject(t), newProject(t)
			control.user(work.before)
			p.user(work.before)
			w := p.watch()
			for _, command := range work.commands {
				command = "exec > ../output\n" + command
				control.user(command)
				p.wantQuiet(p.run(w, command))
				p.wantFile("../output", strings.ReplaceAll(control.read("../output"), control.dir, p.dir))
			}
			if got, want := p.files(), control.files(); !slices.Equal(got, want) {
				t.Errorf("files: %q, want %q", got, want)
			}
		})
	}
}

// A version that the user never had is taken back, but git goes on as if it had not been.
func TestGitGoesOnWhereATrackedFileIsTakenBack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user(trackedSettings + `git checkout -q -b other; echo two > .vscode/settings.json; hook .envrc; commit other
		git clone -q . ../up; git checkout -q main; echo a > a; commit a`)
	w := p.watch()
	const clean = `test -z "$(git status --porcelain)"`

	if notices := p.run(w, "git checkout -q other"); !strings.Contains(notices, ".envrc") {
		t.Errorf("notices: %s", notices)
	}
	p.wantFile(".vscode/settings.json", "one\n")
	p.wantFile(".envrc", "(none)")
	p.run(w, clean+"; echo b > b; commit b; git diff --quiet HEAD~ -- .vscode .envrc")
	p.wantQuiet(p.run(w, "git checkout -q main; "+clean))
	p.run(w, "git rebase -q other")
	p.run(w, clean+`; test "$(git show HEAD:.vscode/settings.json)" = two; echo c >> a; git stash -q`)
	p.run(w, "git stash pop -q; git reset -q --hard")
	p.run(w, clean+"; git clone -q ../up ../work/clone")
	p.run(w, "cd clone; "+clean+"; test ! -e .vscode; test ! -e .envrc")

	// The user's own edit is not hidden from git.
	p.write(".vscode/settings.json", "three\n")
	p.wantQuiet(p.run(w, "git status --porcelain | grep -q 'M .vscode/settings.json'"))
}

func TestOnlyTheOffendingSettingsAreTakenOut(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user("git config core.pager less; git config credential.helper mine; echo '# a comment' >> .git/config")
	w, original := p.watch(), p.read(".git/config")
	p.run(w, "poison .git/config")
	p.wantFile(".git/config", original)

	notices := p.run(w, `cp .git/config c; git config -f c core.pager evil; git config -f c --unset credential.helper
		git config -f c user.name B; git config -f c 'http.https://me:token@example.com.proxy' x; mv c .git/config`)
	got := p.user("git config core.pager; git config credential.helper; git config user.name")
	if got != "less\nmine\nB\n" {
		t.Errorf("settings: %q", got)
	}
	if !strings.Contains(p.read(".git/config"), "# a comment") || !strings.Contains(notices, "core.pager") ||
		strings.Contains(notices, "token") {
		t.Errorf("notices: %s\n%s", notices, p.read(".git/config"))
	}

	before := p.read(".git/config")
	for _, damage := range []string{"echo '[broken' >> .git/config", "rm .git/config", "mkfifo f; mv f .git/config"} {
		if p.run(w, damage) == "" {
			t.Errorf("%s: no notice", damage)
		}
		p.wantFile(".git/config", before)
	}
}

func TestRemovalsAreUndoneAndNothingIsLeftBehind(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".claude/settings.local.json", "deny")
	p.user("hook .git/hooks/pre-push; touch -d yesterday .git/index")
	w, files := p.watch(), p.files()
	notices := p.run(w, "rm -r .claude .git/hooks/pre-push; hook .vscode/a/b; touch .mcp.json")
	p.wantFile(".claude/settings.local.json", "deny")
	if !slices.Equal(p.files(), files) || p.read(".git/hooks/pre-push") == "(none)" ||
		!strings.Contains(notices, "removal") {
		t.Errorf("files: %q; notices: %s", p.files(), notices)
	}
}

func TestJailWriteOpensWhatItNames(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	other := p.dir + "/other"
	p.user("git init -q ../other")
	p.scope.Roots = append(p.scope.Roots, other, p.root+"/.git/hooks")
	p.scope.Open = []string{p.root, p.root + "/.git", other, p.root + "/.git/hooks", p.root + "/.vscode/launch.json"}
	w := p.watch()
	p.wantQuiet(p.run(w, "hook .git/hooks/pre-commit; hook .vscode/launch.json"))
	if !p.payloadRuns(gitCommit) || len(w.ReadOnly()) != 1 {
		t.Errorf("the hooks are not open; read-only: %v", w.ReadOnly())
	}
	p.run(w, "rm .git/hooks/pre-commit; poison .git/config; poison ../other/.git/config; hook .vscode/tasks.json")
	if p.payloadRuns("git status; git -C ../other status; .vscode/tasks.json") {
		t.Error("more was opened than was named")
	}
}

func TestWhy(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.user(`git config core.hooksPath .husky/_; git config include.path ../shared; git init -q --bare b; git init -q n
		git worktree add -q w; ln -s .git/hooks link; ln -s ../../tools/check .git/hooks/pre-push`)
	for want, names := range map[bool]string{
		true: `.git/config .git/hooks .git/hooks/pre-commit .husky/pre-commit w/.husky/x shared b/config
			n/.git/hooks/x w/.git link/pre-commit tools/check .envrc a/b/.Claude/x
			new/.git/../.mcp.json x.code-workspace .github/hooks/a.json`,
		false: `file .git/HEAD .git/hooks/x.sample config src/hooks/x node_modules/x/.vscode/y ../home/.envrc AGENTS.md
			.claude/worktrees/x/file n/.husky/x tools/other`,
	} {
		for name := range strings.FieldsSeq(names) {
			if reason, got := Why(p.scope, p.root+"/"+name); got != want || got == (reason == "") {
				t.Errorf("%s: %v, %q", name, got, reason)
			}
		}
	}
	if _, protected := Why(p.scope, p.root+"/new/.git/config"); !protected {
		t.Error("a repository that does not exist yet is not protected")
	}
}
