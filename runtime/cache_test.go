package runtime

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// This is what every command pays on a backend with a cache_path_base.
func BenchmarkCacheWithNothingToSend(b *testing.B) {
	r := &Runtime{profile: b.TempDir()}
	for _, folder := range cacheFolders {
		if err := os.MkdirAll(filepath.Join(r.profile, folder), 0o700); err != nil {
			b.Fatal(err)
		}
	}
	loaded, err := config.Load(config.Source{Dir: r.profile, Environ: []string{"HERMES_HOME=" + r.profile, "HOME=" + r.profile, "HERMES_MANAGED_DIR=" + b.TempDir()}}, config.Schema{})
	if err != nil {
		b.Fatal(err)
	}
	t := &target{policy: &policy{config: loaded}, flags: abi.Flags{IsRemote: true, CachePathBase: "~/.hermes"}}
	t.sandbox.Dir = b.TempDir()
	r.syncCache(b.Context(), t)
	for b.Loop() {
		r.syncCache(b.Context(), t)
	}
	if len(t.notices) > 0 {
		b.Fatal(t.notices)
	}
}

// Every release must read this, or files that have left the cache would stay in sandboxes.
func TestSentCacheOfFormat1OpensWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache.json")
	const stored = `{"format":1,"data":{"life":"L","base":"/root/.hermes","files":{"\"skills/a.md\"":"3 644 5000000000"}}}`
	if err := os.WriteFile(path, []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	version := versionOf(transfer.Entry{Size: 3, Mode: 0o644, Modified: time.Unix(5, 0)})
	got, err := statefile.Load[sentCache](path, cacheFormat)
	if err != nil || got.Life != "L" || got.Base != "/root/.hermes" || got.Files[`"skills/a.md"`] != version {
		t.Errorf("got %+v, %v", got, err)
	}
}
