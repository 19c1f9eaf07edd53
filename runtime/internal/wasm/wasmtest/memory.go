package wasmtest

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/tetratelabs/wazero/experimental"
)

// Memories are the memories of plugin instances, with those of their Extism kernels.
// They stay readable after an instance is closed.
type Memories struct {
	mu  sync.Mutex
	all []*memory
}

// Watch returns a context under which every instance that starts is recorded.
func (m *Memories) Watch(ctx context.Context) context.Context {
	return experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.all = append(m.all, &memory{})
		return m.all[len(m.all)-1]
	}))
}

// Contain reports whether text is anywhere in them. No call may be under way.
func (m *Memories) Contain(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.all, func(one *memory) bool { return bytes.Contains(one.data, []byte(text)) })
}

type memory struct{ data []byte }

func (m *memory) Reallocate(size uint64) []byte {
	m.data = append(m.data, make([]byte, int(size)-len(m.data))...)
	return m.data
}

func (*memory) Free() {}
