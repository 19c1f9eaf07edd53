package plaintext_test

import (
	"testing"

	"github.com/hermbox/hermbox/internal/plaintext"
)

func TestCharacterStart(t *testing.T) {
	for text, starts := range map[string][]int{
		"":                     {0},
		"éa😀":                  {0, 0, 2, 3, 3, 3, 3, 7},
		"\x80\x80\x80\x80\x80": {0, 1, 2, 3, 4, 5},
	} {
		for i, want := range starts {
			if got := plaintext.CharacterStart(text, i); got != want {
				t.Errorf("CharacterStart(%q, %d) = %d, want %d", text, i, got, want)
			}
		}
	}
}
