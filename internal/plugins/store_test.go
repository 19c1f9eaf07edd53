package plugins

import (
	"os"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

// The steps are those of put, which a kill may end after any of them.
func TestRecordAndModuleChangeTogether(t *testing.T) {
	t.Parallel()
	s := store{dir: t.TempDir()}
	record := func(module string) *Installed {
		return &Installed{Manifest: abi.Manifest{Name: "box"}, FileName: "box.wasm", SHA256: digestOf([]byte(module)), Grant: &Grant{}}
	}
	after := func(step string, err error, want string) {
		t.Helper()
		found := s.scan().find("box")
		if err != nil || found == nil {
			t.Fatalf("%s: got %v, %v", step, found, err)
		}
		if module, _ := os.ReadFile(found.Path); string(module) != want || !found.Same(record(want)) {
			t.Fatalf("%s: the module is %q and its record %+v", step, module, found)
		}
	}
	ix, _ := s.readIndex()
	after("installing", s.put(ix, record("old"), []byte("old")), "old")
	staged := s.folders() + "/.hermbox-staged"
	after("staging", s.writeDurably(staged, []byte("new")), "old")
	ix.Pending = record("new")
	after("announcing", s.saveIndex(ix), "old")
	after("renaming", os.Rename(staged, s.folder("box")+"/box.wasm"), "new")
	ix, _ = s.readIndex()
	after("a later change", s.saveIndex(ix), "new")
}
