//go:build unix

package atrisk

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/approval"
)

// A fixture is a workspace in a full jail, with a folder beside it.
type fixture struct {
	t            *testing.T
	root, beside string
	files        Files
	policy       approval.Policy
}

// newFixture leaves only build outputs out of the checkpoint, and then those of more.
func newFixture(t *testing.T, more ...string) *fixture {
	base := paths.Resolve(t.TempDir())
	f := &fixture{t: t, root: base + "/work/app", beside: base + "/shared"}
	temp := base + "/own/tmp"
	for _, name := range strings.Fields(`src/a.txt backup/a.csv data/a.csv data/raw/b.csv data/run.log
		data/__pycache__/a.pyc dist/a.js node_modules/a/a.csv .venv-3.12/pyvenv.cfg model.bin app.bin .git/HEAD
		../../shared/notes ../../own/tmp/scratch/a`) {
		name = filepath.Join(f.root, name)
		f.must(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte("\x7fELF"), 0o644))
	}
	f.must(os.Chmod(f.root+"/app.bin", 0o755), os.Mkdir(f.root+"/empty", 0o755), os.Symlink("data", f.root+"/link"),
		os.Symlink("link/a.csv", f.root+"/csv"), os.Symlink("loop", f.root+"/loop"), os.Symlink(f.root, temp+"/way"))

	view := View{Writable: []string{f.root, temp}, Own: []string{temp}, Private: map[string]string{"/tmp": temp}}
	f.files = Files{View: view, Roots: []string{f.root}}
	for _, name := range append(more, "dist", "node_modules", ".venv-3.12", "app.bin", "empty") {
		f.files.LeftOut = append(f.files.LeftOut, filepath.Join(f.root, name))
	}
	variables := map[string]string{"TMPDIR": "/tmp", "DATA": "data", "OUT": "dist"}
	f.policy = approval.Policy{
		Home: "/home/me",
		Shell: approval.Shell{
			Dir: f.root, NoInput: true, Exists: view.Exists, Definitions: "wipe () \n{ \n    rm -rf \"$1\"\n}\n",
			Variable: func(name string) (approval.Variable, bool) {
				return approval.Variable{Value: variables[name], Exported: true}, variables[name] != ""
			},
		},
		Jail: &approval.Jail{Files: func() (approval.Files, bool) {
			files := f.files
			return &files, true
		}},
	}
	return f
}

func (f *fixture) must(errs ...error) {
	f.t.Helper()
	if err := errors.Join(errs...); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) expect(want approval.Decision, commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		if got := f.policy.Check(command); got.Decision != want {
			f.t.Errorf("%q: got %v, want %v", command, got, want)
		}
	}
}

func TestLabelledCommands(t *testing.T) {
	t.Parallel()
	rich, bare := newFixture(t, "data", "model.bin"), newFixture(t)
	table, err := os.ReadFile("testdata/commands.txt")
	rich.must(err)
	var label, detail string
	for command := range strings.SplitSeq(string(table), "\n") {
		if heading, ok := strings.CutPrefix(command, "["); ok {
			label, detail, _ = strings.Cut(strings.TrimSuffix(heading, "]"), " ")
			continue
		}
		if command == "" {
			continue
		}
		switch got := rich.policy.Check(command); label {
		case "allow":
			rich.expect(approval.Allow, command)
		case "lose":
			if !slices.Contains(got.Rules, approval.Irreversible) || !strings.Contains(got.Reason, `"`+detail+`"`) {
				t.Errorf("%q: got %v, want the loss of %s", command, got, detail)
			}
			bare.expect(approval.Allow, command)
		case "ask":
			if got.Decision != approval.Ask || !slices.Contains(got.Rules, detail) {
				t.Errorf("%q: got %v, want %s", command, got, detail)
			}
			bare.expect(approval.Ask, command)
		}
	}
}

func TestWhatGetsOutOfAWeakerJailAsks(t *testing.T) {
	t.Parallel()
	const kill, code, script, request = "pkill -9 vite", "$PYTHON a.py", `eval "$a"`, "curl -X DELETE localhost/a"
	const signal = `python3 -c 'import os; os.kill(1234, 9)'`
	for _, test := range []struct {
		jail approval.Jail
		asks []string
	}{
		{approval.Jail{}, nil},
		{approval.Jail{SharesProcesses: true}, []string{kill, "kill -9 1234", signal, script, "$a"}},
		{approval.Jail{Open: true}, []string{code, signal, script, "$a"}},
		{approval.Jail{SharesLoopback: true}, []string{request}},
		{approval.Jail{HasCredentials: true}, []string{script, "$a"}},
	} {
		f := newFixture(t)
		test.jail.Files = f.policy.Jail.Files
		f.policy.Jail = &test.jail
		for _, command := range []string{
			kill, "kill -9 1234", "kill -9 $!", signal, code, script, "$a", request, "rm -rf src",
		} {
			if slices.Contains(test.asks, command) {
				f.expect(approval.Ask, command)
			} else {
				f.expect(approval.Allow, command)
			}
		}
	}

	f := newFixture(t)
	f.expect(approval.Allow, "chmod 777 "+f.beside)
	f.files.ModesOpen = true
	f.expect(approval.Ask, "chmod 777 "+f.beside)
	f.expect(approval.Allow, "chmod 777 src")
}

func TestAFolderWithNoCheckpointKeepsTheRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	commands := []string{
		"rm -rf ../../shared/notes", "rm -rf ../../s*", "rm -rf ../..", `rm -rf "$x"`, "cd ../../shared; git restore .",
		"echo a >> ../../shared/.bashrc", "find ../../shared -delete",
	}
	f.expect(approval.Allow, commands...)
	f.files.Uncovered = []string{f.beside}
	f.files.View.Writable = append(f.files.View.Writable, f.beside)
	f.expect(approval.Ask, commands...)
	f.expect(approval.Allow, "rm -rf src", "echo a > ../../shared/notes", "git branch -D topic")

	f.files.Repository = f.beside
	f.expect(approval.Ask, "git branch -D topic")
	f.files.Roots, f.files.Uncovered = append(f.files.Roots, f.beside), nil
	f.expect(approval.Allow, "git branch -D topic")
}

func TestGitAsksForALargeFileThatItDoesNotIgnore(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "model.bin")
	commands := []string{"git reset --hard", "git clean -f", "cd src; git checkout -f"}
	f.expect(approval.Allow, commands...)
	f.files.Unignored = []string{f.root + "/model.bin"}
	f.expect(approval.Ask, append(commands, "git restore .", "git checkout main model.bin")...)
	f.expect(approval.Allow, "git restore src", "git clean -f src", "git stash drop")
}

func TestCleaningAsksOnceAnEditThatIgnoresDataIsDiscarded(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	f := newFixture(t, "data")
	git := exec.Command("sh", "-c", "rm -r .git && git init -q && echo dist >.gitignore && git add .gitignore")
	git.Dir, git.Env = f.root, []string{"PATH=" + os.Getenv("PATH")}
	f.must(git.Run())
	commands := []string{"git reset --hard && git clean -f", "git restore .; git clean -f", "git stash; git clean -f"}
	f.expect(approval.Allow, commands...)
	f.must(os.WriteFile(f.root+"/.gitignore", []byte("dist\ndata\n"), 0o644))
	f.expect(approval.Ask, commands...)
	f.expect(approval.Allow, "git reset --hard", "git clean -fd", "git clean -fd; git reset --hard")
}

func TestAFolderWithACommonNameIsAnOutputOnlyBesideItsTool(t *testing.T) {
	t.Parallel()
	for folder, tool := range map[string]string{
		"tmp": "config.ru", "out": "tsconfig.json", "bin": "shop.csproj", "vendor": "go.mod", "deps": "mix.exs",
	} {
		f := newFixture(t, folder)
		dir := filepath.Join(f.root, folder)
		f.must(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/app", []byte("\x7fELF"), 0o755),
			os.WriteFile(dir+"/app.o", []byte("a"), 0o644))
		f.expect(approval.Allow, "rm -rf "+folder, "rm "+folder+"/app")

		f.must(os.WriteFile(dir+"/notes.md", []byte("a"), 0o644))
		commands := []string{"rm -rf " + folder, "rm " + folder + "/notes.md", "git clean -fdx"}
		f.expect(approval.Ask, commands...)
		f.must(os.WriteFile(filepath.Join(f.root, tool), nil, 0o644))
		f.expect(approval.Allow, commands...)
	}
}

func TestSettingsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "data")
	f.expect(approval.Deny, "rm -rf /", "reboot")

	f.policy.Deny = []string{"rm -rf src"}
	f.expect(approval.Deny, "rm -rf src", "d=src; rm -rf $d")
	f.expect(approval.Ask, "$PYTHON -m pytest")
	f.expect(approval.Allow, "rm -rf dist")

	f.policy.Deny, f.policy.AskEverywhere = nil, true
	f.expect(approval.Ask, "rm -rf dist", "rm data/a.csv")

	f.policy.Allowlist = []string{"rm data/*"}
	f.expect(approval.Allow, "rm data/a.csv")
}

func TestWithoutACheckpointTheRulesAreThoseOfAnyBackend(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "data")
	calls := 0
	f.policy.Jail.Files = func() (approval.Files, bool) {
		calls++
		return nil, false
	}
	f.expect(approval.Allow, "make 2>/dev/null")
	if calls != 0 {
		t.Error("a command that destroys nothing waits for a checkpoint")
	}
	f.expect(approval.Ask, "rm -rf dist", "kill -9 1")
	f.expect(approval.Allow, "rm data/a.csv")
}

func TestAGlobMatchesHiddenFilesOnlyWithDotglob(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ".data")
	f.must(os.Rename(f.root+"/data", f.root+"/.data"))
	f.expect(approval.Allow, "rm -rf *")
	f.expect(approval.Ask, "rm -rf .*", "shopt -s dotglob; rm -rf *")
	f.policy.Shell.DotGlob = true
	f.expect(approval.Ask, "rm -rf *")
}

func TestPastALimitSomethingCountsAsLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "data")
	f.expect(approval.Allow, "rm -rf loop/a", "find . -name '*.o' -delete")

	many := "rm"
	for i := range 5000 {
		many += fmt.Sprint(" src/", i)
	}
	f.expect(approval.Ask, many+" data/a.csv")

	f.files.seen = maxEntries
	f.expect(approval.Ask, "find . -name '*.o' -delete")
}
