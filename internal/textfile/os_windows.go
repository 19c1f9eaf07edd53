package textfile

import (
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

func lockFor(path string) *flock.Flock { return flock.New(path + ".lock") }

func replace(path, text string, perm fs.FileMode, _ fs.FileInfo) error {
	pending := path + ".new" // the lock makes one name enough
	defer os.Remove(pending)
	if err := os.WriteFile(pending, []byte(text), perm); err != nil {
		return err
	}
	return os.Rename(pending, path)
}

// WritableByUsers reports false: access control lists are not examined.
func WritableByUsers(string) bool { return false }

// ReadableByAll reports false: access control lists are not examined.
func ReadableByAll(string) bool { return false }
