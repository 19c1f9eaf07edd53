// Package testenv gives tests a user of their own: a home, a profile, a managed
// directory and a project, none of which is the real one.
package testenv

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/builtin/local"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A User is a set of scratch directories.
type User struct {
	T                                     testing.TB
	Root, Home, Profile, Managed, Project string
	Environ                               []string
}

// NewUser returns a user whose directories are removed when the test ends.
func NewUser(t testing.TB) *User {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	u := &User{
		T:       t,
		Root:    root,
		Home:    root + "/home",
		Profile: root + "/home/.hermes",
		Managed: root + "/managed",
		Project: root + "/home/project",
	}
	u.Environ = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + u.Home, "HERMES_MANAGED_DIR=" + u.Managed, "LANG=C.UTF-8",
		// A diagnosis asks every backend, and must not find this machine's engine.
		"DOCKER_HOST=unix://" + root + "/none",
		unconfined,
	}
	for _, dir := range []string{u.Profile, u.Managed, u.Project} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := ShareCompiled(u.Profile); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// Go's module cache and the like are read-only.
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
	})
	return u
}

// unconfined makes local the backend of a test that names none, so that it runs where no jail can.
const unconfined = "TERMINAL_ENV=local"

// WithDefaultBackend leaves the choice of a backend to hermbox, as a new user does.
func (u *User) WithDefaultBackend() *User {
	u.Environ = slices.DeleteFunc(u.Environ, func(entry string) bool { return entry == unconfined })
	return u
}

// Write makes a file, and the directories above it.
func (u *User) Write(path, content string) {
	u.T.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		u.T.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		u.T.Fatal(err)
	}
}

// Configure replaces the profile's config.yaml.
func (u *User) Configure(yaml string) { u.Write(u.Profile+"/config.yaml", yaml) }

// Options returns what opens a runtime in the project, with further native backends.
func (u *User) Options(more ...backend.Backend) runtime.Options {
	return runtime.Options{
		Backends: append(more, local.New()), Bundled: bundled.Files(),
		Environ: u.Environ, Dir: u.Project, Logger: slog.New(slog.DiscardHandler),
	}
}

// Open opens a runtime that is closed, with its sessions, when the test ends.
func (u *User) Open(more ...backend.Backend) *runtime.Runtime {
	u.T.Helper()
	return u.OpenWith(u.Options(more...))
}

// OpenWith is [User.Open] with other options.
func (u *User) OpenWith(options runtime.Options) *runtime.Runtime {
	u.T.Helper()
	rt, err := runtime.Open(options)
	if err != nil {
		u.T.Fatal(err)
	}
	u.T.Cleanup(func() {
		sessions, _ := rt.Sessions() // a test may have damaged them
		for _, session := range sessions {
			_ = rt.Session(session.ID).Close(context.Background())
		}
		rt.Close()
	})
	return rt
}

// NeedJail skips the test where commands cannot be confined.
func NeedJail(t testing.TB) {
	t.Helper()
	if check := confine.Diagnose()[0]; !check.OK {
		t.Skip(check.Detail)
	}
}

// ShareCompiled links a profile's compiled plugins to those of every other test, since
// compiling one takes seconds. They are native code, so they are kept in the user's own cache.
func ShareCompiled(profile string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil //nolint:nilerr // each profile then compiles for itself
	}
	shared := filepath.Join(cache, "hermbox-tests", "compiled")
	if err := errors.Join(os.MkdirAll(shared, 0o700), os.MkdirAll(profile+"/hermbox", 0o700)); err != nil {
		return err
	}
	return os.Symlink(shared, profile+"/hermbox/compiled")
}

// CompileAlone undoes [ShareCompiled], for a test that looks at what is compiled.
func (u *User) CompileAlone() {
	if err := os.Remove(u.Profile + "/hermbox/compiled"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		u.T.Fatal(err)
	}
}

// Thorough reports whether every backend is to run the whole conformance suite, as it does
// under .ci/run. Otherwise one does for each transport.
func Thorough() bool { return os.Getenv("HERMBOX_TEST_THOROUGH") != "" }
