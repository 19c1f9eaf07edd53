package plaintext

import "testing"

func TestExactSpellsOutWhatLooksBlank(t *testing.T) {
	for text, want := range map[string]string{
		"rm -r 'é 日本'":       "rm -r 'é 日本'",
		"a\u00a0b\u2800":     `a\u00a0b\u2800`,
		"a\u3164\ufe0f":      `a\u3164\ufe0f`,
		"\u202e\r\U000e0100": `\u202e\r\U000e0100`,
	} {
		if got := Exact(text); got != want {
			t.Errorf("%+q is shown as %s", text, got)
		}
	}
}
