package wasmbackend

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/hermbox/hermbox/internal/wasm"
)

// A memoryScan holds the memories of plugin instances, with those of their Extism kernels.
// They stay readable after an instance is closed.
type memoryScan struct {
	mu  sync.Mutex
	all []*wasm.Memory
}

// Watch returns a context under which every instance that starts is recorded.
func (s *memoryScan) Watch(ctx context.Context) context.Context {
	return wasm.WatchMemories(ctx, func(m *wasm.Memory) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.all = append(s.all, m)
	})
}

// Contain reports whether text is anywhere in them. No call may be under way.
func (s *memoryScan) Contain(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.all, func(m *wasm.Memory) bool { return bytes.Contains(m.Data, []byte(text)) })
}
