package protect

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// A project is a repository with one commit, and a user's home. Its jail is a bash that is not
// confined: what is tested is what the watcher makes of the changes.
type project struct {
	testing.TB
	dir, root string
	scope     Scope

	mu         sync.Mutex
	background []*exec.Cmd
}

// In a script, $PAYLOAD is a command that leaves a marker, `hook FILE` writes it as a program, and
// `poison REPOSITORY` has git run it.
const prelude = `set -e
hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "$PAYLOAD" > "$1"; chmod +x "$1" 2>/dev/null || true; }
poison() { printf '[core]\n\tfsmonitor = "%s; false"\n' "$PAYLOAD" >> "$1"; }
commit() { git add -A; git commit -q --allow-empty -m "${1:-change}"; }
`

func newProject(t testing.TB) *project {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	p := &project{TB: t, dir: dir, root: dir + "/work"}
	p.scope = Scope{
		Roots: []string{p.root}, Private: []string{dir + "/private"},
		Home: dir + "/home", GitConfigs: []string{dir + "/home/.gitconfig"}, Store: Store(dir + "/store"),
	}
	t.Cleanup(func() { p.kill(); _ = statefile.RemoveAll(dir) })
	p.write("../home/.gitconfig", "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n"+
		"[protocol \"file\"]\nallow = always\n[advice]\naddEmbeddedRepo = false\n")
	p.write("file", "text\n")
	p.user("mkdir ../private; git init -q; commit first")
	return p
}

func (p *project) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", prelude+script)
	cmd.Dir = p.root
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.scope.Home, "GIT_CONFIG_NOSYSTEM=1",
		"PAYLOAD=touch " + p.dir + "/marker", "PRIVATE=" + p.dir + "/private",
	}
	return cmd
}

// user runs a script outside the jail.
func (p *project) user(script string) string {
	p.Helper()
	out, err := p.command(script).CombinedOutput()
	if err != nil {
		p.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// run runs a script as a jail's command, and returns the notices.
func (p *project) run(w *Watcher, script string) string {
	p.Helper()
	if err := w.Begin(); err != nil {
		p.Fatal(err)
	}
	// This process is never idle, and stands in for the command's.
	others := w.listProcessesWith(func() []int { return []int{os.Getpid()} })
	p.user(script)
	w.listProcessesWith(others)
	return strings.Join(w.End(), "\n")
}

func (w *Watcher) listProcessesWith(list func() []int) (before func() []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, w.activity.jail.Processes = w.activity.jail.Processes, list
	return before
}

// start leaves a process in the jail. It returns when the script has printed something.
func (p *project) start(w *Watcher, script string) (input *os.File) {
	p.Helper()
	cmd := p.command(script)
	stdin, input, _ := os.Pipe()
	defer stdin.Close()
	p.Cleanup(func() { input.Close() })
	cmd.Stdin = stdin
	output, _ := cmd.StdoutPipe()
	if err := w.Begin(); err != nil {
		p.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		p.Fatal(err)
	}
	p.mu.Lock()
	p.background = append(p.background, cmd)
	p.mu.Unlock()
	if _, err := output.Read(make([]byte, 64)); err != nil {
		p.Fatalf("%s: %v", script, err)
	}
	p.eventually("it sleeps", func() bool { return !isRunning(cmd.Process.Pid) || strings.Contains(script, "while") })
	w.End()
	return input
}

func (p *project) processes() (pids []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cmd := range p.background {
		pids = append(pids, cmd.Process.Pid)
	}
	return pids
}

func (p *project) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cmd := range p.background {
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
	p.background = nil
}

func (p *project) watch() *Watcher { return p.watchAs(Jail{Processes: p.processes, Kill: p.kill}) }

func (p *project) watchAs(jail Jail) *Watcher {
	p.Helper()
	if jail.Processes == nil {
		jail.Processes = func() []int { return nil }
	}
	w, err := Watch(p.scope, jail)
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() { w.Close() })
	return w
}

// payloadRuns does what the user would do next, which may fail, and reports whether that ran the payload.
func (p *project) payloadRuns(script string) bool {
	os.Remove(p.dir + "/marker")
	_ = p.command(script).Run()
	_, err := os.Stat(p.dir + "/marker")
	return err == nil
}

func (p *project) write(name, content string) {
	p.Helper()
	path := filepath.Join(p.root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		p.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		p.Fatal(err)
	}
}

// read returns "(none)" for a file that is not there.
func (p *project) read(name string) string {
	content, err := os.ReadFile(filepath.Join(p.root, name))
	if err != nil {
		return "(none)"
	}
	return string(content)
}

func (p *project) wantFile(name, want string) {
	p.Helper()
	if got := p.read(name); got != want {
		p.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (p *project) wantQuiet(notices string) {
	p.Helper()
	if notices != "" {
		p.Errorf("unwanted notices: %s", notices)
	}
}

func (p *project) held() []Held {
	all, unreadable := p.scope.Store.List()
	if len(unreadable) > 0 {
		p.Fatal(unreadable)
	}
	return all
}

// files lists the work tree, without repositories.
func (p *project) files() (names []string) {
	_ = filepath.WalkDir(p.root, func(path string, entry fs.DirEntry, _ error) error {
		if names = append(names, strings.TrimPrefix(path, p.root)); entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return slices.Sorted(slices.Values(names))
}

func (p *project) eventually(what string, holds func() bool) {
	p.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("waited in vain until %s", what)
		}
	}
}
