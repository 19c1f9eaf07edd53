package changes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Root returns the directory that a target's checkpoints hold, or "" if it has none.
func Root(t sandbox.Target) string {
	if t.Policy == nil || !t.Policy.Settings.Checkpoints.On {
		return ""
	}
	return writtenWorkspace(t)
}

// writtenWorkspace returns the part of the project that a sandbox can write, or "".
func writtenWorkspace(t sandbox.Target) string {
	if t.Location == sandbox.Jail {
		return t.Workspace.Root
	}
	if len(t.Plan.Mounts) == 0 || t.Spec.Workspace == "" {
		return ""
	}
	project, home := paths.Resolve(t.Spec.Workspace), paths.Resolve(t.Policy.Config.UserHome())
	var inside []string
	for _, dir := range t.Paths().Writable() {
		if paths.Within(project, dir) && !paths.Within(home, project) {
			return project
		}
		if info, err := os.Stat(dir); err == nil && info.IsDir() && paths.Within(dir, project) {
			inside = append(inside, dir)
		}
	}
	// A home is no project, and nor is a folder that holds the profile.
	if len(inside) == 0 || paths.Within(home, project) || paths.Within(paths.Resolve(t.Policy.Dirs.Profile), project) {
		return ""
	}
	if len(inside) == 1 {
		return inside[0]
	}
	return project
}

// storeDir is shared by profiles, since their sandboxes may share a workspace.
func storeDir(dirs policy.Dirs) string {
	return filepath.Join(dirs.MainProfile(), "hermbox", "checkpoints")
}

// setupOf is for a target that has a [Root].
func setupOf(t sandbox.Target) setup {
	settings := t.Policy.Settings.Checkpoints
	s := setup{
		Store: storeDir(t.Policy.Dirs), Roots: []string{Root(t)},
		Jails: protect.Store(sandbox.HeldDir(t.Policy.Dirs)),
		Limits: checkpoint.Limits{
			FileSize: int64(settings.FileMB) << 20, StoreSize: int64(settings.StoreMB) << 20,
			Age: time.Duration(min(settings.Days, 36500)) * 24 * time.Hour,
		},
	}
	if t.Workspace.Root == s.Roots[0] && t.Workspace.GitCommon != "" {
		s.Roots = append(s.Roots, t.Workspace.GitCommon)
	}
	for _, path := range t.Spec.Access.Denied {
		s.Hidden = append(s.Hidden, path, paths.Resolve(path))
	}
	s.Hidden = slices.Compact(s.Hidden)
	return s
}

func (s setup) equal(other setup) bool {
	return s.Limits == other.Limits && slices.Equal(s.Roots, other.Roots) && slices.Equal(s.Hidden, other.Hidden)
}

func (s setup) open(onDir func(string)) *checkpoint.Workspace {
	options := checkpoint.Options{Roots: s.Roots, OnDir: onDir}
	if len(s.Hidden) > 0 {
		options.Hidden, options.HiddenKey = s.hides, strings.Join(s.Hidden, "\x00")
	}
	return checkpoint.NewStore(s.Store, s.Limits).Workspace(options)
}

// hides reports whether a path is hidden from commands, or is a hard link to a file that is.
func (s setup) hides(path string) bool {
	if paths.WithinAny(path, s.Hidden) {
		return true
	}
	info, err := os.Lstat(path)
	return err == nil && hasOtherNames(info) && slices.ContainsFunc(s.Hidden, func(hidden string) bool {
		other, err := os.Lstat(hidden)
		return err == nil && os.SameFile(info, other)
	})
}

func refOf(t sandbox.Target) sandboxRef {
	dirs := t.Policy.Dirs
	ref := sandboxRef{Store: store.Store(dirs.State("sandboxes")), ID: t.Record.ID, Jailed: t.Location == sandbox.Jail}
	if dirs.Profile != dirs.MainProfile() {
		ref.Profile = filepath.Base(dirs.Profile)
	}
	return ref
}

// session returns the name under which a session's changes are stored, given its masked id.
func (ref sandboxRef) session(id string) string {
	if ref.Profile == "" {
		return id
	}
	return ref.Profile + "\x00" + id // no command line, and so no id of the main profile's, has that byte
}
