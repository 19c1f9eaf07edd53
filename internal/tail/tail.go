// Package tail keeps the end of a stream, which is where a program says why it failed.
package tail

import (
	"strings"
	"sync"
)

// A Buffer keeps the last bytes that are written to it. It is safe for concurrent use.
type Buffer struct {
	limit int

	mu   sync.Mutex
	kept []byte
}

// New returns a buffer that keeps at most limit bytes.
func New(limit int) *Buffer { return &Buffer{limit: limit} }

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = last(append(b.kept, last(p, b.limit)...), b.limit)
	return len(p), nil
}

func last(data []byte, n int) []byte { return data[max(0, len(data)-n):] }

// String returns what is kept.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.kept)
}

// LastLine returns the last line that is not blank.
func (b *Buffer) LastLine() string {
	text := strings.TrimSpace(b.String())
	return text[strings.LastIndexByte(text, '\n')+1:]
}
