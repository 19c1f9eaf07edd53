//go:build unix

package textfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// lockFor locks the directory: the file itself is about to be replaced, and a
// lock file would litter the repository that a linked file often lives in.
func lockFor(path string) *flock.Flock {
	return flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
}

func replace(path, text string, perm fs.FileMode, old fs.FileInfo) error {
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithStaticPermissions(perm))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // nothing is left to remove after a success
	if old != nil {
		// An edit under sudo must not take the file from its owner. Only root
		// may give a file away, so anyone else's failure is expected.
		owner := old.Sys().(*syscall.Stat_t)
		_ = f.Chown(int(owner.Uid), int(owner.Gid))
	}
	if _, err := f.WriteString(text); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// WritableByUsers reports whether path exists and someone other than root may write it.
func WritableByUsers(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.Mode()&0o022 != 0 || info.Sys().(*syscall.Stat_t).Uid != 0)
}

// ReadableByAll reports whether path exists and its mode lets every user read it.
func ReadableByAll(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o004 != 0
}
