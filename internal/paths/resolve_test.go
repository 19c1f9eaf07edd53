package paths

import (
	"os"
	"path/filepath"
	"testing"
)

func TestResolveFollowsEveryLink(t *testing.T) {
	t.Parallel()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(root+"/real/inner", 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"link": "real", "deep": "real/inner", "dangling": "none"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]string{
		"/real/inner":    "/real/inner",
		"/real//inner/":  "/real/inner",
		"/real/new/file": "/real/new/file",
		"/link":          "/real",
		"/link/inner":    "/real/inner",
		"/link/new/file": "/real/new/file",
		"/deep/..":       "/real",
		"/dangling/file": "/dangling/file",
	} {
		if got := Resolve(root + path); got != root+want {
			t.Errorf("%s leads to %s, want %s", path, got, root+want)
		}
	}
}
