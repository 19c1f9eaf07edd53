package docker

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/hermbox/hermbox/runtime/backend"
)

type writableEverywhere struct{ backend.Profile }

func (writableEverywhere) WasWritable(string) bool { return true }

func TestAHelperNeverRunsAFileThatACommandCouldReplace(t *testing.T) {
	program, _ := os.Executable()
	dir := t.TempDir()
	if s, err := findSelf(dir, newProfile{}); err != nil || s.mounts[0].Source != program {
		t.Fatalf("got %+v, %v; want the program's own file", s, err)
	}
	s, err := findSelf(dir, writableEverywhere{})
	if err != nil || filepath.Dir(s.mounts[0].Source) != dir {
		t.Fatalf("got %+v, %v; want a copy", s, err)
	}
	original, _ := os.ReadFile(program)
	if copied, err := os.ReadFile(s.mounts[0].Source); err != nil || !bytes.Equal(copied, original) {
		t.Errorf("the copy differs: %v", err)
	}
}
