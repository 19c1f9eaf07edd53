package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
)

// A workspace is found from files that commands can change. What is here keeps a command from
// steering the next one into a larger workspace, or into another project.

// Checkouts is a directory, out of commands' reach, with a file for each checkout that has been a
// workspace. A command that removed the .git of one would otherwise get the checkout around it.
type Checkouts string

// Record returns the file that stands for a checkout.
func (c Checkouts) Record(root string) string {
	return filepath.Join(string(c), fmt.Sprintf("%.12x", sha256.Sum256([]byte(root))))
}

// Remember must be called before a command runs in a workspace.
func (c Checkouts) Remember(w Workspace) error {
	if w.Root == "" || !exists(filepath.Join(w.Root, ".git")) || exists(c.Record(w.Root)) {
		return nil
	}
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return err
	}
	return os.WriteFile(c.Record(w.Root), []byte(w.Root+"\n"), 0o600)
}

// Former returns the nearest former checkout that holds dir and lies beneath the root of dir's
// workspace, or "".
func (c Checkouts) Former(dir string, w Workspace) string {
	for dir = paths.Resolve(dir); dir != w.Root && paths.Within(dir, w.Root); dir = filepath.Dir(dir) {
		// In a Landlock-only jail a command can make the records unreadable.
		if _, err := os.Lstat(c.Record(dir)); !errors.Is(err, fs.ErrNotExist) {
			return dir
		}
	}
	return ""
}

// CheckLinks refuses a directory whose path leaves a place that commands have been able to write
// through a link, since one of them may have put the link where the directory was.
func CheckLinks(dir string, writable func() ([]string, error)) error {
	resolved := paths.Resolve(dir)
	if resolved == dir {
		return nil
	}
	places, err := writable()
	if err != nil {
		return err
	}
	if _, err := resolve(dir, slices.DeleteFunc(places, func(place string) bool {
		return paths.Within(resolved, place)
	})); err != nil {
		return abi.Errorf(abi.Denied, "hermbox was started in %s, which %v", dir, err).
			WithHint("if %s is the project that you mean, start hermbox there by that path", resolved)
	}
	return nil
}
