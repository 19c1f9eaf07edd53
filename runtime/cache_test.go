package runtime

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/config"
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
