//go:build linux

package jailenv

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/paths"
)

// canary is in every credential of the tests.
const canary = "Zq7Kx9Vw2Jp4Xr8T"

// A fixture is a user's home, with a workspace and a jail.
type fixture struct {
	t    testing.TB
	home string
	in   Inputs
}

// shellHelpers make files and the directories above them.
const shellHelpers = `
	put() { mkdir -p "$(dirname "$1")"; cat >"$1"; }
	text() { echo "$2" | put "$1"; }
	file() { for f; do text "$f" text; done; }
	program() { for f; do text "$f" '#!/bin/sh'; chmod +x "$f"; done; }
	link() { mkdir -p "$(dirname "$2")"; ln -sfn "$1" "$2"; }
`

// newFixture runs a script in a new home. In the variables, ~ stands for that home.
func newFixture(t testing.TB, script string, variables ...string) *fixture {
	home := filepath.Join(paths.Resolve(t.TempDir()), "home")
	sandbox := home + "/.hermes/sandbox"
	f := &fixture{t: t, home: home, in: Inputs{
		Home: home, Guarded: []string{home + "/.hermes"}, GitDir: home + "/work/.git", Full: true,
		Write:    []string{home + "/work", sandbox + "/home", sandbox + "/tmp"},
		JailHome: sandbox + "/home", JailTemp: sandbox + "/tmp", Record: sandbox + "/record.json",
	}}
	for _, variable := range variables {
		f.in.Environ = append(f.in.Environ, strings.ReplaceAll(variable, "~", home))
	}
	for _, dir := range f.in.Write {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	f.run(script)
	return f
}

// run runs a script in the user's home, with the jail's as $JAIL.
func (f *fixture) run(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", shellHelpers+script)
	cmd.Dir = f.home
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + f.home, "JAIL=" + f.in.JailHome, "CANARY=" + canary, "GIT_CONFIG_NOSYSTEM=1",
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// prepare also checks that no credential has reached the jail's variables, notices or home.
func (f *fixture) prepare() Env { return f.prepareWith(new(Cache)) }

func (f *fixture) prepareWith(cache *Cache) Env {
	f.t.Helper()
	result := cache.Find(f.in)
	if err := result.Install(f.t.Context()); err != nil {
		f.t.Fatal(err)
	}
	env := result.Env
	env.Notices = result.AllNotices()
	given := strings.Join(env.Vars, "\n") + strings.Join(env.Notices, "\n")
	_ = filepath.WalkDir(filepath.Dir(f.in.Record), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			given += "\n" + path + ":\n" + string(data)
		}
		return nil
	})
	if strings.Contains(given, canary) {
		f.t.Errorf("a credential is given to the jail:\n%s", given)
	}
	return env
}

// inside returns a file of the jail's home, with ~ for the user's.
func (f *fixture) inside(name string) string {
	data, _ := os.ReadFile(filepath.Join(f.in.JailHome, name))
	return f.short(string(data))
}

func (f *fixture) short(text string) string {
	return strings.NewReplacer(f.in.JailHome, "JAIL", f.home, "~").Replace(text)
}

func (f *fixture) variable(env Env, name string) string {
	for _, entry := range env.Vars {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return f.short(value)
		}
	}
	return ""
}

// expect checks which of the home's files the jail can read. All of them must exist.
func (f *fixture) expect(env Env, open, closed string) {
	f.t.Helper()
	for names, want := range map[string]bool{open: true, closed: false} {
		for name := range strings.FieldsSeq(names) {
			path, err := filepath.EvalSymlinks(filepath.Join(f.home, name))
			if err != nil {
				f.t.Fatal(err)
			}
			if got := paths.WithinAny(path, env.Read) && !paths.WithinAny(path, env.Hidden); got != want {
				f.t.Errorf("%s: readable is %v; read %v, hidden %v", name, got, env.Read, env.Hidden)
			}
		}
	}
}

// age makes the home's files old enough for their stamps to be trusted.
func (f *fixture) age() { time.Sleep(2 * clockTick) }

func needGit(t testing.TB) {
	if _, err := os.Stat("/usr/bin/git"); err != nil {
		t.Skip("git is not installed")
	}
}
