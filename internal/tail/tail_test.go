package tail

import (
	"io"
	"testing"
)

func TestBufferKeepsTheEnd(t *testing.T) {
	t.Parallel()
	b := New(8)
	for _, step := range []struct{ write, kept, line string }{
		{"", "", ""},
		{"ab\n", "ab\n", "ab"},
		{"cdef\n\n", "b\ncdef\n\n", "cdef"},
		{"0123456789", "23456789", "23456789"},
	} {
		if n, err := io.WriteString(b, step.write); n != len(step.write) || err != nil {
			t.Fatalf("writing %q: %d, %v", step.write, n, err)
		}
		if b.String() != step.kept || b.LastLine() != step.line {
			t.Errorf("after %q: kept %q, last line %q", step.write, b, b.LastLine())
		}
	}
}
