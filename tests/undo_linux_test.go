package tests

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// An undoUser has a small checkout, and a resident runtime on the default backend.
type undoUser struct {
	*testenv.User
	t  *testing.T
	rt *runtime.Runtime
}

func newUndoUser(t *testing.T) *undoUser {
	testenv.NeedJail(t)
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	u := &undoUser{User: testenv.NewUser(t).WithDefaultBackend(), t: t}
	u.Write(u.Home+"/.gitconfig", "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n")
	u.person("mkdir src; echo a >src/a; echo b >src/b; printf '.env\\nbuild/\\n' >.gitignore; " +
		"git init -q; git add -A; git commit -qm first")
	u.rt = u.Open()
	return u
}

// person runs a script outside the jail.
func (u *undoUser) person(script string) {
	u.t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = u.Project, u.Environ
	said, err := cmd.CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, said)
	}
}

// does runs a command that must succeed.
func (u *undoUser) does(session, text string) runtime.Result {
	u.t.Helper()
	result, err := u.rt.Session(session).Exec(u.t.Context(), command("", text))
	if err != nil || result.ExitCode != 0 {
		u.t.Fatalf("%s: %v, %+v", text, err, result)
	}
	return result
}

func (u *undoUser) starts(session, text string) (job string) {
	u.t.Helper()
	background := command("", text)
	background.Background = true
	return must(u.rt.Session(session).Exec(u.t.Context(), background)).Job
}

func (u *undoUser) undoes(query runtime.ChangeQuery) runtime.Change {
	u.t.Helper()
	change, err := u.rt.Undo(u.t.Context(), query)
	if err != nil {
		u.t.Fatalf("undoing %+v: %v\n%+v", query, err, u.history())
	}
	return change
}

func (u *undoUser) cannotUndo(query runtime.ChangeQuery, words string) {
	u.t.Helper()
	if change, err := u.rt.Undo(u.t.Context(), query); err == nil || !strings.Contains(err.Error(), words) {
		u.t.Errorf("undoing %+v: got %v and %+v, want %q\n%+v", query, err, change, words, u.history())
	}
}

func (u *undoUser) history() []runtime.Change {
	return must(u.rt.Changes(u.t.Context(), runtime.ChangeQuery{}))
}

// changeOf returns the newest change to a path.
func (u *undoUser) changeOf(path string) (found runtime.Change) {
	for _, change := range u.history() {
		if slices.ContainsFunc(change.Paths, func(p runtime.ChangedPath) bool { return p.Path == path }) {
			return change
		}
	}
	return found
}

func (u *undoUser) holds(name, want string) {
	u.t.Helper()
	got, err := os.ReadFile(u.Project + "/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		got = []byte("(none)")
	}
	if string(got) != want {
		u.t.Errorf("%s holds %q, want %q\n%+v", name, got, want, u.history())
	}
}

func (u *undoUser) awaitFile(name string) {
	u.t.Helper()
	await(u.t, name+" is there", func() bool {
		_, err := os.Stat(u.Project + "/" + name)
		return err == nil
	})
}

// wholeTree describes everything under dir.
func wholeTree(t testing.TB, dir string) map[string]string {
	tree := map[string]string{}
	noError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		} else if target, notLink := os.Readlink(path); notLink == nil {
			content = []byte(target)
		}
		tree[strings.TrimPrefix(path, dir)] = fmt.Sprintf("%v %q", info.Mode(), content)
		return err
	}))
	return tree
}

func wantWholeTree(t testing.TB, dir string, want map[string]string, when string) {
	t.Helper()
	got := wholeTree(t, dir)
	both := maps.Clone(got)
	maps.Copy(both, want)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if got[path] != want[path] {
			t.Errorf("%s: %q is %.80s, want %.80s", when, path, got[path], want[path])
		}
	}
}

func TestUndoKeepsAPersonsWork(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	if changed := u.does("", "cat src/a").Changed; changed != nil {
		t.Errorf("reading changed %+v", changed)
	}
	u.person("echo mine >src/b")
	changed := u.does("", "echo theirs >src/a; touch new").Changed
	if changed == nil || !slices.Equal(changed.Paths, []string{"new", "src/a"}) || changed.Count != 2 {
		t.Fatalf("the result has %+v", changed)
	}

	u.person("echo later >src/a")
	_, err := u.rt.Undo(t.Context(), runtime.ChangeQuery{})
	if !errors.Is(err, runtime.ErrConflict) || !strings.Contains(err.Error(), "src/a") {
		t.Errorf("got %v", err)
	}
	u.holds("src/a", "later\n")
	u.holds("new", "")

	// The control: without the conflict it works, and still leaves the person's other edit.
	u.person("echo theirs >src/a")
	if undo := u.undoes(runtime.ChangeQuery{}); undo.Undoes != changed.ID {
		t.Errorf("got %+v", undo)
	}
	u.holds("src/a", "a\n")
	u.holds("new", "(none)")
	u.cannotUndo(runtime.ChangeQuery{}, "no command has a change left")
	u.holds("src/b", "mine\n")

	log := must(u.rt.Log(2))
	if log[0].Kind != "undo" || log[0].Status != "error" || log[1].Status != "ok" {
		t.Errorf("the log ends with %+v", log)
	}
}

func TestUndoBringsBackAnIgnoredFolderThatAScriptDeleted(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.person("echo notes/ >>.gitignore; mkdir -p notes/old build; echo mine >notes/old/a; echo b >build/b; " +
		"echo 'rm -rf notes build' >clean.sh")
	if changed := u.does("", "echo later >notes/old/b").Changed; changed != nil {
		t.Errorf("a new file in an ignored folder gave %+v", changed)
	}
	u.does("", "bash clean.sh")
	u.holds("notes/old/a", "(none)")
	u.undoes(runtime.ChangeQuery{})
	u.holds("notes/old/a", "mine\n")
	u.holds("notes/old/b", "later\n")
	u.holds("build/b", "(none)")
}

func TestUndoCoversTheFileTools(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.Write(u.Home+"/upload/file", "uploaded")
	session := u.rt.Session("agent")
	must(session.WriteFile(t.Context(), "src/a", strings.NewReader("written"), runtime.FileOptions{}))
	must(session.PutFiles(t.Context(), u.Home+"/upload", "src", runtime.FileOptions{}))
	u.undoes(runtime.ChangeQuery{Session: "agent"})
	u.holds("src/upload/file", "(none)")
	u.holds("src/a", "written")
	u.undoes(runtime.ChangeQuery{Session: "agent"})
	u.holds("src/a", "a\n")
}

func TestUndoOfASessionTakesBackOnlyWhatItAloneDid(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	mine := runtime.ChangeQuery{Session: "one"}
	u.does("one", "touch one")
	others := u.does("two", "touch two").Changed.ID
	u.person("touch persons")
	for _, id := range []int{others, u.changeOf("persons").ID} {
		u.cannotUndo(runtime.ChangeQuery{Session: "one", ID: id}, "there is no change")
	}
	u.undoes(mine)
	u.holds("one", "(none)")
	u.holds("two", "")

	// Each waits for the other, so they overlap.
	ended := make(chan error)
	go func() {
		_, err := u.rt.Session("two").Exec(t.Context(),
			command("", "touch ~/began; until [ -e beside ]; do sleep 0.01; done; touch during; "+
				"until [ -e ~/ended ]; do sleep 0.01; done"))
		ended <- err
	}()
	u.does("one", "until [ -e ~/began ]; do sleep 0.01; done; touch beside; until [ -e during ]; do sleep 0.01; done")
	u.does("one", "touch ~/ended")
	noError(t, <-ended)
	shared := u.changeOf("during")
	for _, session := range []string{"one", "two"} {
		u.cannotUndo(runtime.ChangeQuery{Session: session, ID: shared.ID}, "change")
	}
	u.holds("during", "")
	if u.undoes(runtime.ChangeQuery{}); shared.Kind != "shared" {
		t.Errorf("got %+v", shared)
	}
	u.holds("during", "(none)")
}

func TestUndoCoversAJobThatHasEnded(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	job := u.starts("agent", "rm src/a")
	must(u.rt.WaitJob(t.Context(), job))
	u.person("echo mine >src/b")
	change := u.changeOf("src/a")
	if change.Job != job || change.Count != 1 || change.Kind == "outside" {
		t.Fatalf("got %+v", u.history())
	}
	u.undoes(runtime.ChangeQuery{ID: change.ID})
	u.holds("src/a", "a\n")
	u.holds("src/b", "mine\n")
}

func TestUndoBesideAServerThatWritesALog(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.does("agent", "(for i in {1..6000}; do echo line; sleep 0.01; done) >server.log 2>&1 &")
	await(t, "the log is recorded", func() bool { return u.changeOf("server.log").ID != 0 })
	u.does("agent", "rm src/a; sleep 0.05")
	u.person("echo mine >src/b")
	if doubtful := u.changeOf("src/b"); doubtful.Kind != "background" && doubtful.Kind != "outside" {
		t.Errorf("got %+v", doubtful)
	} else {
		u.cannotUndo(runtime.ChangeQuery{Session: "agent", ID: doubtful.ID}, "change")
	}
	u.undoes(runtime.ChangeQuery{Session: "agent"})
	u.holds("src/a", "a\n")
	u.holds("src/b", "mine\n")

	// The process is not this session's, and could have made any part of its change.
	u.does("other", "touch others")
	u.cannotUndo(runtime.ChangeQuery{Session: "other"}, "may hold the work")
}

func TestUndoRecoversWhatAJobMadeAndDestroyed(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.person("mkdir build")
	job := u.starts("", "echo draft >made; touch build/ready; until [ -e build/go ]; do sleep 0.02; done; rm made")
	u.awaitFile("build/ready")
	u.history() // takes a checkpoint
	u.person("touch build/go")
	must(u.rt.WaitJob(t.Context(), job))
	u.holds("made", "(none)")
	u.undoes(runtime.ChangeQuery{ID: u.changeOf("made").ID})
	u.holds("made", "draft\n")
}

func TestUndoRecoversWhatAProgramMadeAndDestroyed(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	cmd := hermbox(u.User, "run", "--approve", "--", "bash", "-c", "touch made; read; rm made")
	input := must(cmd.StdinPipe())
	noError(t, cmd.Start())
	// Asking for the changes would take a checkpoint.
	await(t, "the recorder takes a checkpoint", func() bool {
		return len(must(filepath.Glob(u.Profile+"/hermbox/checkpoints/*/changes/1"))) > 0
	})
	fmt.Fprintln(input)
	noError(t, input.Close(), cmd.Wait())
	u.holds("made", "(none)")
	u.cannotUndo(runtime.ChangeQuery{Session: runtime.DefaultSession}, "of this session's")
	u.undoes(runtime.ChangeQuery{})
	u.holds("made", "")
}

func TestAnEditBesideASleepingJobIsAPersons(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.starts("", "sleep 600")
	await(t, "the job is seen to sleep", func() bool {
		u.person("echo more >>src/a")
		kind := u.changeOf("src/a").Kind
		if !kind.MayBeAPersons() {
			t.Fatalf("got %+v", u.history())
		}
		return kind == "outside"
	})
}

func TestUndoAfterHermboxIsKilled(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	cmd := hermbox(u.User, "exec", "--approve", "--", "rm src/a; touch reached; sleep 60")
	noError(t, cmd.Start())
	u.awaitFile("reached")
	noError(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	if change := u.changeOf("src/a"); change.Kind != "command" || !strings.HasPrefix(change.Command, "rm src/a") {
		t.Errorf("got %+v", u.history())
	}
	u.undoes(runtime.ChangeQuery{})
	u.holds("src/a", "a\n")
}

func TestUndoPlantsNoProtectedFile(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	// Each command is harmless, and the undo would complete a repository that has a hook.
	u.does("", "mkdir -p x/objects x/refs; echo 'ref: refs/heads/main' >x/HEAD")
	removal := u.does("", "rm x/HEAD").Changed.ID
	u.does("", "mv x y")
	u.does("", "mkdir -p x/objects x/refs x/hooks; echo 'touch ran' >x/hooks/post-update; chmod +x x/hooks/*")
	u.holds("x/hooks/post-update", "touch ran\n")
	undo := u.undoes(runtime.ChangeQuery{ID: removal})
	u.holds("x/HEAD", "ref: refs/heads/main\n")
	u.holds("x/hooks/post-update", "(none)")
	if held := u.rt.HeldChanges(); len(held) != 1 {
		t.Errorf("got %+v, with %q", held, undo.Notices)
	}

	// What the guard took back is no part of a change, so no redo brings it in.
	result := u.does("", "echo {} >.mcp.json; touch plain")
	if !slices.Equal(result.Changed.Paths, []string{"plain"}) {
		t.Errorf("got %+v", result.Changed)
	}
	u.undoes(runtime.ChangeQuery{})
	u.undoes(runtime.ChangeQuery{Redo: true})
	u.holds("plain", "")
	u.holds(".mcp.json", "(none)")
}

func TestUndoRestoresRepositoriesWithTheirHooks(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		u := newUndoUser(t)
		u.person(`git init -q nested; for repo in . nested; do
			echo 'exit 0' >$repo/.git/hooks/pre-commit; chmod +x $repo/.git/hooks/pre-commit
			git -C $repo config core.pager less; git -C $repo config alias.up '!../scripts/up'
		done; mkdir nested/.vscode; echo {} >nested/.vscode/tasks.json`)
		before := wholeTree(t, u.Project)
		for _, text := range []string{"rm -rf nested", "rm -rf .git 2>&- || true", "git init -q fresh"} {
			u.does("", text)
			undo := u.undoes(runtime.ChangeQuery{})
			if later := u.does("", "true"); len(undo.Notices)+len(later.Notices) > 0 {
				t.Errorf("%s: got %q and %q", text, undo.Notices, later.Notices)
			}
			wantWholeTree(t, u.Project, before, text)
		}
	})
}

func TestUndoInALinkedWorktree(t *testing.T) {
	t.Parallel()
	main := newUndoUser(t)
	main.person("git worktree add -q ../linked")
	user := *main.User
	user.Project = main.Home + "/linked"
	u := &undoUser{User: &user, t: t, rt: user.Open()}
	before := wholeTree(t, u.Project)
	for _, text := range []string{"rm .git", "git commit -q --allow-empty -m more; rm -r src .git"} {
		u.does("agent", text)
		u.undoes(runtime.ChangeQuery{Session: "agent"})
		if log := u.does("agent", "git log --format=%s"); log.Stdout != "first\n" || len(log.Notices) > 0 {
			t.Errorf("%s: got %+v", text, log)
		}
		wantWholeTree(t, u.Project, before, text)
	}

	// The main checkout's jail can write the repository too.
	main.starts("other", "sleep 600")
	u.does("agent", "git commit -q --allow-empty -m more")
	u.cannotUndo(runtime.ChangeQuery{Session: "agent"}, "may hold the work")
}

func TestChangesShowNoSecretAndNoHiddenFile(t *testing.T) {
	t.Parallel()
	needFullJail(t)
	u := newUndoUser(t)
	u.Write(u.Project+"/.env", "APP_TOKEN="+anothersSecret+"\n")
	u.Write(u.Project+"/diary", "dear diary\n")
	first := u.does("", "echo more >>diary; cut -d= -f2 .env >copy; echo APP_TOKEN=k9Zq27Lm4Xw8 >>.env; "+
		`printf '\e[2Jcleared\n' >$'\e[31mred'`).Changed.ID
	shown := func() string {
		return string(must(hermbox(u.User, "changes", "--diff", fmt.Sprint(first)).CombinedOutput()))
	}
	if got := shown(); !strings.Contains(got, "dear diary") || !strings.Contains(got, `+\x1b[2Jcleared`) ||
		strings.Contains(got, anothersSecret) || strings.Contains(got, "k9Zq27") || strings.Contains(got, "\x1b") {
		t.Errorf("got %s", got)
	}

	u.Configure("terminal: {jail_hide: [diary]}")
	u.person("echo later >>diary")
	if got := shown(); strings.Contains(got, "dear diary") || !strings.Contains(got, "cleared") {
		t.Errorf("got %s", got)
	}
	u.undoes(runtime.ChangeQuery{ID: first})
	u.holds("copy", "(none)")
	u.holds("diary", "dear diary\nmore\nlater\n")

	store := u.Profile + "/hermbox/checkpoints"
	if result := attempt(u.rt, "", "ls "+store); result.ExitCode == 0 {
		t.Errorf("a command listed the store: %+v", result)
	}
	for path, description := range wholeTree(t, store) {
		if _, err := u.rt.Session("").StatFile(t.Context(), store+path, runtime.FileOptions{}); err == nil {
			t.Errorf("a file tool found %s", path)
		}
		if description[4:10] != "------" {
			t.Errorf("%s has the mode %s", path, description[:10])
		}
	}
}

func TestAResultSaysWhenThereIsNoCheckpoint(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	store := u.Profile + "/hermbox/checkpoints"
	u.Write(store, "a file in the store's place")
	result := u.does("", "touch new")
	if !strings.Contains(strings.Join(result.Notices, "\n"), "no checkpoint could be taken") || result.Changed != nil {
		t.Errorf("got %+v", result)
	}
	unasked := runtime.Command{Text: "rm -rf src"}
	if _, err := u.rt.Session("").Exec(t.Context(), unasked); !errors.Is(err, runtime.ErrNeedsApproval) {
		t.Errorf("got %v", err)
	}

	noError(t, os.Remove(store))
	if result := u.does("", "rm new"); len(result.Notices) > 0 || result.Changed == nil {
		t.Errorf("got %+v", result)
	}
	u.Configure("terminal: {checkpoints: false}")
	if result := u.does("", "touch unrecorded"); len(result.Notices) > 0 || result.Changed != nil {
		t.Errorf("got %+v", result)
	}
	u.cannotUndo(runtime.ChangeQuery{}, "checkpoints are off")
	if status := must(u.rt.Summary()).Checkpoints; !strings.HasPrefix(status, "off") {
		t.Errorf("the status is %q", status)
	}
}

func TestCheckpointsGoOnWhenTheRecorderDies(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.does("", "rm src/a")
	for _, file := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if line, _ := os.ReadFile(file); strings.HasPrefix(string(line), "hermbox-recorder\x00"+u.Profile+"/") {
			pid := filepath.Base(filepath.Dir(file))
			u.person("kill -9 " + pid)
			awaitGone(t, pid)
			u.person("echo mine >src/b")
		}
	}
	u.holds("src/b", "mine\n") // or else no recorder was found
	if changed := u.does("", "touch new").Changed; changed == nil || changed.Count != 1 {
		t.Errorf("got %+v", changed)
	}
	u.undoes(runtime.ChangeQuery{})
	u.undoes(runtime.ChangeQuery{})
	u.holds("src/a", "a\n")
	u.holds("src/b", "mine\n")
}

func TestMCPUndoesOnlyItsOwnCommands(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	persons := u.does("", "touch persons").Changed.ID
	m := newModel(t, u.User, u.Project)
	m.calls("terminal", arguments{"command": "echo changed >src/a"}, true, `"paths":["src/a"]`)
	m.calls("write_file", arguments{"path": "written", "content": "text"}, true, "")
	m.calls("terminal", arguments{"command": "touch named", "session": "build"}, true, "")

	m.calls("undo", arguments{"id": persons}, false, "of this session's")
	m.calls("undo", arguments{"session": runtime.DefaultSession}, false, "of this session's")
	m.calls("changes", arguments{"id": persons, "diff": true}, false, "of this session's")
	m.calls("undo", arguments{"session": "build"}, true, "named")
	m.calls("undo", arguments{}, true, "written")
	m.calls("changes", arguments{"id": persons + 1, "diff": true}, true, `-a\n+changed`)
	m.calls("undo", arguments{}, true, "src/a")
	m.calls("undo", arguments{}, false, "of this session's")
	if list := m.calls("changes", arguments{"list": true}, true, "src/a"); strings.Contains(list, "persons") {
		t.Errorf("got %s", list)
	}
	u.holds("src/a", "a\n")
	u.holds("persons", "")
}

func TestUndoInAContainerWithTheWorkspaceMounted(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_mount_cwd_to_workspace: true", "docker_run_as_host_user: true")
	u.Write(u.Project+"/src/file", "mine")
	before := wholeTree(t, u.Project)
	if result := u.exec("rm -r src; echo theirs >new"); result.Changed == nil || result.Changed.Count != 3 {
		t.Fatalf("got %+v, %+v", result, result.Changed)
	}
	job := must(u.rt.Session("").Exec(t.Context(), runtime.Command{Text: "echo job >new", Background: true})).Job
	must(u.rt.WaitJob(t.Context(), job))
	for _, change := range must(u.rt.Changes(t.Context(), runtime.ChangeQuery{})) {
		must(u.rt.Undo(t.Context(), runtime.ChangeQuery{ID: change.ID}))
	}
	wantWholeTree(t, u.Project, before, "after the undos")

	u.set() // the control
	if result := u.exec("echo theirs >new"); result.Changed != nil || result.ExitCode != 0 {
		t.Errorf("got %+v", result)
	}
}
