package files

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// Every release must read this, or files that have left the cache would stay in sandboxes.
func TestSentCacheOfFormat1OpensWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache.json")
	const stored = `{"format":1,"data":{"life":"L","base":"/root/.hermes","files":{"\"skills/a.md\"":"3 644 5000000000"}}}`
	if err := os.WriteFile(path, []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	version := versionOf(transfer.Entry{Size: 3, Mode: 0o644, Modified: time.Unix(5, 0)})
	got, err := statefile.Load[sentCache](path, cacheFormat)
	if err != nil || got.Generation != "L" || got.Base != "/root/.hermes" || got.Files[`"skills/a.md"`] != version {
		t.Errorf("got %+v, %v", got, err)
	}
}
