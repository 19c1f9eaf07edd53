package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// ErrUnfit is the cause of an error about a directory that cannot be a workspace.
var ErrUnfit = errors.New("the directory cannot be a workspace")

// A Setting is a list of the operator's paths, and the key that it came from.
type Setting struct {
	Key   string
	Paths []string
}

// A Plan is what goes into a sandbox's access.
type Plan struct {
	Workspace Workspace
	// OwnHome and OwnTemp are the sandbox's directories.
	OwnHome, OwnTemp string
	Read, Write      Setting
	// Hide may also hold paths that are relative to the workspace's root.
	Hide    Setting
	Network bool

	// Home is the user's home. No workspace may hold it.
	Home string
	// Guarded directories hold secrets, policy and compiled code: the profiles and the
	// managed directory. No setting can open them.
	Guarded []string
}

// Access checks the plan. A path of the operator's that does not exist is left out,
// with a notice: one policy may serve many users.
func (p Plan) Access() (access backend.Access, notices []string, err error) {
	var guarded []string
	for _, dir := range p.Guarded {
		guarded = append(guarded, paths.Resolve(dir))
	}
	access = backend.Access{Hidden: guarded, Network: p.Network}
	if p.Home != "" {
		access.Hidden = append(slices.Clip(guarded), paths.Resolve(p.Home))
	}

	for _, dir := range []string{p.Workspace.Root, p.Workspace.GitCommon} {
		if dir == "" {
			continue
		}
		if err := checkWorkspace(dir, access.Hidden, guarded); err != nil {
			return backend.Access{}, nil, err
		}
		access.Workspace = append(access.Workspace, dir)
	}
	access.Home, access.Temp = paths.Resolve(p.OwnHome), paths.Resolve(p.OwnTemp)
	access.Write = append(slices.Clone(access.Workspace), access.Home, access.Temp)

	if notices, err = p.addOperatorsPaths(&access, guarded); err != nil {
		return backend.Access{}, nil, err
	}
	for _, marker := range p.Workspace.otherWorktrees() {
		if !paths.WithinAny(marker, access.Write) && !paths.WithinAny(marker, guarded) {
			access.Read = append(access.Read, marker)
		}
	}
	if access.Denied, err = p.denied(access.Write); err != nil {
		return backend.Access{}, nil, err
	}
	return access, notices, nil
}

func (p Plan) addOperatorsPaths(access *backend.Access, guarded []string) (notices []string, _ error) {
	// What commands can write is settled first, since no other path may lead through it.
	writable := slices.Clone(access.Write)
	for _, path := range p.Write.Paths {
		writable = append(writable, paths.Resolve(p.expand(path)))
	}
	for _, list := range []struct {
		Setting
		into *[]string
	}{{p.Write, &access.Write}, {p.Read, &access.Read}} {
		for _, written := range list.Paths {
			path, err := resolve(p.expand(written), writable)
			if err == nil {
				err = checkGuarded(path, guarded, list.into == &access.Write)
			}
			switch {
			case errors.Is(err, fs.ErrNotExist) && paths.WithinAny(paths.Resolve(p.expand(written)), access.Workspace):
				// Commands can make it, and naming it lets them even if it is protected.
			case errors.Is(err, fs.ErrNotExist):
				notices = append(notices, fmt.Sprintf("%s: %q does not exist, and is left out", list.Key, written))
			case err != nil:
				return nil, abi.Errorf(abi.NotConfigured, "%s: %q %v", list.Key, written, err).
					WithHint("remove it from %s, or name just the directory that commands need", list.Key)
			default:
				*list.into = append(*list.into, path)
			}
		}
	}
	return notices, nil
}

func checkWorkspace(dir string, hidden, guarded []string) error {
	unfit := func(relation, other string) error {
		err := abi.Errorf(abi.Denied, "the workspace would be %s, which %s %s", dir, relation, other)
		return errs.Mark(err.WithHint("start hermbox in a project's own directory"), ErrUnfit)
	}
	for _, inner := range hidden {
		if paths.WithinAnyCase(inner, dir) {
			return unfit("holds", inner)
		}
	}
	for _, outer := range guarded {
		if paths.WithinAnyCase(dir, outer) {
			return unfit("is inside", outer)
		}
	}
	return nil
}

// checkGuarded lets commands read such parts of a profile as skills, and no more.
func checkGuarded(path string, guarded []string, write bool) error {
	for _, dir := range guarded {
		if paths.WithinAnyCase(dir, path) {
			return fmt.Errorf("holds %s, where hermbox keeps secrets or policy", dir)
		}
		harmless := !write && (paths.Within(path, filepath.Join(dir, "skills")) ||
			paths.Within(path, filepath.Join(dir, "cache")))
		if paths.WithinAnyCase(path, dir) && !harmless {
			return fmt.Errorf("is inside %s, where hermbox keeps secrets or policy", dir)
		}
	}
	return nil
}

func (p Plan) expand(path string) string {
	if p.Home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(p.Home, path[1:])
	}
	return filepath.Clean(path)
}

// resolve follows the links in an operator's path, but none that a command could
// have made.
func resolve(path string, writable []string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", errors.New("must start with / or ~/")
	}
	resolved, err := filepath.EvalSymlinks(path) // it also rules out a loop
	if err != nil || resolved == path {
		return resolved, err
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		parent := paths.Resolve(filepath.Dir(path))
		if slices.ContainsFunc(writable, func(dir string) bool { return paths.Within(parent, dir) }) {
			return "", fmt.Errorf("leads through the link %s, which commands can change", path)
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		if _, err := resolve(filepath.Clean(target), writable); err != nil {
			return "", err
		}
	}
	return resolved, nil
}

// CheckMounts refuses to show a sandbox what hermbox guards, whoever asks.
func CheckMounts(mounts []backend.Mount, guarded []string) error {
	for _, mount := range mounts {
		for _, dir := range guarded {
			dir, path := paths.Resolve(dir), paths.Resolve(mount.Host)
			if paths.Within(path, filepath.Join(dir, "cache")) {
				continue // it is there to be shared with sandboxes
			}
			if err := checkGuarded(path, []string{dir}, mount.Writable); err != nil {
				return abi.Errorf(abi.Denied, "the mount of %s %v", mount.Host, err).
					WithHint("mount just the directory that commands need")
			}
		}
	}
	return nil
}
