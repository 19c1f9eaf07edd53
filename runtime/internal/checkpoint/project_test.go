//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A project is a workspace and its store, with a folder beside them that nothing may touch.
type project struct {
	*Workspace
	t                  testing.TB
	ctx                context.Context
	base, root, beside string
}

func newProject(t testing.TB, limits Limits, setup string) *project {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	t.Cleanup(func() {
		if os.RemoveAll(base) != nil {
			check(t, exec.Command("chmod", "-R", "u+rwx", base).Run())
		}
	})
	p := &project{t: t, ctx: t.Context(), base: base, root: base + "/project", beside: base + "/beside"}
	check(t, errors.Join(os.Mkdir(p.root, 0o755), os.Mkdir(p.beside, 0o755)))
	p.Workspace = NewStore(base+"/store", limits).Workspace(Options{Roots: []string{p.root}})
	if setup != "" {
		p.sh(setup)
	}
	return p
}

// restart is a new process's view of the project.
func (p *project) restart(options ...func(*Options)) {
	for _, option := range options {
		option(&p.options)
	}
	p.Workspace = NewStore(p.store.dir, p.limits).Workspace(p.options)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// sh is a person at work.
func (p *project) sh(script string) string {
	p.t.Helper()
	if _, err := exec.LookPath("git"); err != nil && strings.Contains(script, "git ") {
		p.t.Skip("git is not installed")
	}
	cmd := exec.CommandContext(p.ctx, "bash", "-ec", "umask 022; "+script)
	cmd.Dir = p.root
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.beside, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main", "GIT_CONFIG_KEY_1=gc.auto",
		"GIT_CONFIG_VALUE_1=0", "GIT_CONFIG_KEY_2=maintenance.auto", "GIT_CONFIG_VALUE_2=false",
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com",
		"GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (p *project) record(kind Kind) *Change {
	p.t.Helper()
	out, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: kind}})
	check(p.t, err)
	return out.Change
}

// run is a command between two checkpoints.
func (p *project) run(script string) *Change {
	p.t.Helper()
	p.record(Outside)
	p.sh(script)
	return p.record(Command)
}

func (p *project) undo() Undone {
	p.t.Helper()
	undone, err := p.Undo(p.ctx, UndoRequest{})
	check(p.t, err)
	return undone
}

func (p *project) redo() {
	p.t.Helper()
	_, err := p.Undo(p.ctx, UndoRequest{Redo: true})
	check(p.t, err)
}

// conflicts returns the paths that stop an undo, and checks that it changed nothing.
func (p *project) conflicts(request UndoRequest) []string {
	p.t.Helper()
	before := p.snapshot()
	_, err := p.Undo(p.ctx, request)
	conflict, ok := errors.AsType[*ConflictError](err)
	if !ok {
		p.t.Fatalf("undo gave %v, want a conflict", err)
	}
	equal(p.t, "the tree after a conflict", p.snapshot(), before)
	var paths []string
	for _, c := range conflict.Conflicts {
		paths = append(paths, c.Path)
	}
	return paths
}

func (p *project) omissions(omissions []Omission) []string {
	var lines []string
	for _, o := range omissions {
		lines = append(lines, fmt.Sprintf("%s: %s", p.shown(o.Path), o.Reason))
	}
	slices.Sort(lines)
	return lines
}

func (p *project) leftOut(path string) []string {
	p.t.Helper()
	omissions, err := p.LeftOut(p.ctx, filepath.Join(p.root, path))
	check(p.t, err)
	return p.omissions(omissions)
}

func describe(change *Change) []string {
	if change == nil {
		return nil
	}
	var lines []string
	for _, c := range change.Paths {
		line := fmt.Sprintf("%s %s", c.Action, c.Path)
		for _, more := range []string{c.Note, string(c.LeftOut)} {
			if more != "" {
				line += " (" + more + ")"
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// snapshot describes the whole tree without the code under test.
func (p *project) snapshot() map[string]string {
	p.t.Helper()
	base, err := os.OpenRoot(p.base)
	check(p.t, err)
	defer base.Close()
	tree := map[string]string{}
	p.addTo(tree, base, "project", ".")
	return tree
}

func (p *project) addTo(tree map[string]string, parent *os.Root, name, path string) {
	info, err := parent.Lstat(name)
	check(p.t, err)
	mode := info.Mode()
	tree[path] = mode.String()
	if mode.IsDir() && mode&0o500 != 0o500 || mode.IsRegular() && mode&0o400 == 0 {
		if os.Geteuid() != 0 {
			check(p.t, parent.Chmod(name, mode|0o500))
			defer func() { check(p.t, parent.Chmod(name, mode)) }()
		}
	}
	switch mode.Type() {
	case 0:
		content, err := parent.ReadFile(name)
		check(p.t, err)
		if len(content) > 60 {
			content = []byte(digest(string(content)))
		}
		tree[path] += " " + string(content)
	case fs.ModeSymlink:
		target, err := parent.Readlink(name)
		check(p.t, err)
		tree[path] += " " + target
	case fs.ModeDir:
		inner, err := parent.OpenRoot(name)
		check(p.t, err)
		defer inner.Close()
		file, err := inner.Open(".")
		check(p.t, err)
		names, err := file.Readdirnames(0)
		check(p.t, errors.Join(err, file.Close()))
		for _, name := range names {
			p.addTo(tree, inner, name, filepath.Join(path, name))
		}
	}
}
