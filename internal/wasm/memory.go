package wasm

import (
	"context"

	"github.com/tetratelabs/wazero/experimental"
)

// A Memory is the linear memory of an instance, or of its Extism kernel. It leaves room to
// grow: wazero's own is copied at each step, which is a tenth of a short run.
type Memory struct {
	Data  []byte
	limit uint64
}

// Reallocate implements [experimental.LinearMemory]. A memory never shrinks, so its spare room is zero.
func (m *Memory) Reallocate(size uint64) []byte {
	if size > uint64(cap(m.Data)) {
		m.Data = append(make([]byte, 0, max(size, min(2*size, m.limit))), m.Data...)
	}
	m.Data = m.Data[:size]
	return m.Data
}

// Free implements [experimental.LinearMemory], and leaves the work to the collector.
func (*Memory) Free() {}

type watcherKey struct{}

// WatchMemories returns a context under which each new memory is shown to watch.
func WatchMemories(ctx context.Context, watch func(*Memory)) context.Context {
	return context.WithValue(ctx, watcherKey{}, watch)
}

func withMemories(ctx context.Context) context.Context {
	allocate := func(_, limit uint64) experimental.LinearMemory {
		m := &Memory{limit: limit}
		if watch, ok := ctx.Value(watcherKey{}).(func(*Memory)); ok {
			watch(m)
		}
		return m
	}
	return experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(allocate))
}
