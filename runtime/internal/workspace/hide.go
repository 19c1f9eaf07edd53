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
		path := p.expand(written)
		if !filepath.IsAbs(path) {
			if p.Workspace.Root == "" {
				continue
			}
			path = filepath.Join(p.Workspace.Root, path)
		}
		if err := p.checkHidden(written, path, writable); err != nil {
			return nil, abi.Errorf(abi.NotConfigured, "%s: %q %v", p.Hide.Key, written, err).
				WithHint("name each file or directory to hide, as in [.env, secrets/]")
		}
		denied = append(denied, path)
	}
	return denied, nil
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
