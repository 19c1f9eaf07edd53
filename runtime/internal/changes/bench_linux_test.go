package changes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hermbox/hermbox/internal/protect"
)

// BenchmarkUnchanged is all that checkpoints add to a command that changes nothing: two requests to a real recorder.
func BenchmarkUnchanged(b *testing.B) {
	dir, err := filepath.EvalSymlinks(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	for i := range 5000 {
		if err := os.MkdirAll(fmt.Sprintf("%s/project/%d/%d", dir, i/100, i%100), 0o755); err != nil {
			b.Fatal(err)
		}
	}
	var m Manager
	defer m.Close()
	req := request{Setup: setup{Store: dir + "/store", Roots: []string{dir + "/project"}, Jails: protect.Store(dir)}}
	req.Writer.Kind = Command
	command := func() {
		for _, req.Verb = range []verb{sayBegin, sayEnd} {
			if _, err := m.ask(b.Context(), nil, req); err != nil {
				b.Fatal(err)
			}
		}
	}
	command()
	for b.Loop() {
		command()
	}
}
