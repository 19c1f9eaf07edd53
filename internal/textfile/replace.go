package textfile

import (
	"os"
	"path/filepath"
)

// Replace atomically gives a file new bytes. It keeps its owner, its permissions and any symbolic
// link that leads to it. A new file is private, and so are the directories made for it.
func Replace(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	if err != nil {
		return replace(path, content, 0o600, nil)
	}
	return replace(path, content, old.Mode().Perm(), old)
}
