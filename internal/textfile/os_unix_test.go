//go:build unix

package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOnlyAMissingFileCountsAsAbsent(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(syscall.Mkfifo(in("pipe"), 0o600), os.Mkdir(in("dir"), 0o700), os.Symlink("missing", in("link"))); err != nil {
		t.Fatal(err)
	}
	for name, exists := range map[string]bool{"missing": false, "pipe": true, "dir": true, "link": true} {
		if f := Read(in(name)); f.Exists != exists || (f.Err != nil) != exists {
			t.Errorf("%s: exists = %v, error = %v", name, f.Exists, f.Err)
		}
	}
}

func TestWritableByUsers(t *testing.T) {
	dir := t.TempDir()
	for mode, want := range map[os.FileMode]bool{0o755: os.Geteuid() != 0, 0o775: true, 0o757: true} {
		if err := os.Chmod(dir, mode); err != nil {
			t.Fatal(err)
		}
		if got := WritableByUsers(dir); got != want {
			t.Errorf("mode %v: got %v", mode, got)
		}
	}
}
