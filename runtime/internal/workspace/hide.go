package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
)

// denied returns the paths to hide. It follows no link, since the jail hides both a link and
// whatever it leads to at the time.
func (p Plan) denied(writable []string) (denied []string, _ error) {
	for _, written := range p.Hide.Paths {
		for _, path := range p.meanings(p.expand(written)) {
			if err := p.checkHidden(written, path, writable); err != nil {
				return nil, abi.Errorf(abi.NotConfigured, "%s: %q %v", p.Hide.Key, written, err).
					WithHint("name each file or directory to hide, as in [.env, secrets/]")
			}
			denied = append(denied, path)
		}
	}
	return denied, nil
}

// meanings returns the absolute paths that a path to hide stands for. A relative one also counts from the
// directories above the root, since a command can move the root down with `git init`.
func (p Plan) meanings(path string) []string {
	root := p.Workspace.Root
	if filepath.IsAbs(path) {
		return []string{path}
	}
	if root == "" {
		return nil
	}
	all := []string{filepath.Join(root, path)}
	home := paths.Resolve(p.Home)
	for dir := filepath.Dir(root); dir != filepath.Dir(dir) && !paths.Within(home, dir); dir = filepath.Dir(dir) {
		meant := filepath.Join(dir, path)
		// A directory that holds the root may merely have the same name, unless it is in a checkout.
		if paths.Within(root, meant) && !exists(filepath.Join(dir, ".git")) {
			continue
		}
		if paths.Within(meant, root) || paths.Within(root, meant) {
			all = append(all, meant)
		}
	}
	return all
}

// checkHidden refuses what would mean something else in a .gitignore, and so leave a file open by mistake.
func (p Plan) checkHidden(written, path string, writable []string) error {
	if strings.ContainsAny(written, "*?") || strings.HasPrefix(written, "!") {
		return errors.New("is a pattern, and only paths can be hidden")
	}
	if filepath.IsAbs(written) && p.Workspace.Root != "" && !exists(path) &&
		exists(filepath.Join(p.Workspace.Root, path)) {
		return errors.New("does not exist; for the one in the workspace, leave out the first slash")
	}
	for _, dir := range writable {
		if paths.Within(dir, path) {
			return fmt.Errorf("would hide all of %s, which commands may write", dir)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
