package statefile

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

func TestRemoveAllOpensFoldersOfAnyName(t *testing.T) {
	dir := t.TempDir() + "/tree"
	if err := errors.Join(os.MkdirAll(dir+"/\xff/closed/inner", 0o700), os.Chmod(dir+"/\xff/closed", 0)); err != nil {
		t.Fatal(err)
	}
	if os.Getuid() != 0 && os.RemoveAll(dir) == nil {
		t.Error("the control removed the tree")
	}
	if err := RemoveAll(dir); err != nil {
		t.Error(err)
	}
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the tree is still there: %v", err)
	}
}
