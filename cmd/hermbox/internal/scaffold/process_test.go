package scaffold

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestTheBubblewrapExampleIsTheProcessScaffold(t *testing.T) {
	t.Parallel()
	template, _ := Find("go", "process")
	dir := filepath.Join(t.TempDir(), "bubblewrap")
	if err := template.Write(dir, "bubblewrap"); err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		name := entry.Name()
		if name == "sdk" || name == "go.mod" {
			continue // the example is in hermbox's own module
		}
		made, madeErr := os.ReadFile(filepath.Join(dir, name))
		example, err := os.ReadFile("../../../../examples/bubblewrap/" + name)
		if madeErr != nil || err != nil || !bytes.Equal(made, example) {
			t.Errorf("examples/bubblewrap/%s differs from templates/process/%[1]s.txt: %v, %v", name, madeErr, err)
		}
	}
}
