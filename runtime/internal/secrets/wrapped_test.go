package secrets

import (
	"slices"
	"strings"
	"testing"
)

func TestWrappedValuesAreMasked(t *testing.T) {
	known := New(nil, Rules{Secrets: []string{"sk-0123456789"}})
	for text, want := range map[string]string{
		"key sk-0123 456789 end":                             "key " + Mask + " end",
		"sk-sk-01\n  23456\n789\nsk-":                        "sk-" + Mask + "\nsk-",
		"sk-0123\n45678 sk-0":                                "",
		"sk-0123" + strings.Repeat(" ", 2*maxGap) + "456789": "",
	} {
		if want == "" {
			want = text
		}
		for _, size := range []int{1, 5, len(text)} {
			var got strings.Builder
			w := known.WrappedWriter(&got)
			for piece := range slices.Chunk([]byte(text), size) {
				if _, err := w.Write(piece); err != nil {
					t.Fatal(err)
				}
			}
			if err := w.Close(); err != nil || got.String() != want || w.Masked() != (want != text) {
				t.Errorf("%.40q in pieces of %d gives %.40q, %v", text, size, &got, err)
			}
		}
	}
}
