package modal

import (
	"os"
	"reflect"
	"testing"

	"github.com/hermbox/hermbox/runtime/backend"
)

// Every release must read this: it is all that leads to a user's files.
func TestHistoryOfFormat1OpensWhole(t *testing.T) {
	sandbox := backend.Sandbox{Dir: t.TempDir()}
	const stored = `{"format":1,"data":{"image":"debian","snapshots":["im-1","im-2"],"last":"sb-3","lost":true}}`
	if err := os.WriteFile(sandbox.Dir+"/modal.json", []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	want := history{Image: "debian", Snapshots: []string{"im-1", "im-2"}, Last: "sb-3", Lost: true}
	if got, err := loadHistory(sandbox); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
