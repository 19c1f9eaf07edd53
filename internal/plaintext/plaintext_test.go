package plaintext

import "testing"

func TestLine(t *testing.T) {
	for input, want := range map[string]string{
		"plain 'text' \\ 日本語": "plain 'text' \\ 日本語",
		"\x1b[2Jcleared":      `\x1b[2Jcleared`,
		"two\nlines\r":        `two\nlines\r`,
		"\u009bC1":            `\u009bC1`,
		"\u202ereversed":      `\u202ereversed`,
		"bad \x9b byte":       "bad \ufffd byte",
	} {
		if got := Line(input); got != want {
			t.Errorf("Line(%q) = %q, want %q", input, got, want)
		}
	}
}

func TestCutKeepsWholeCharacters(t *testing.T) {
	if got := Cut("a日本", 5); got != "a日…" {
		t.Errorf("got %q", got)
	}
	if got := Cut("a日本", 7); got != "a日本" {
		t.Errorf("at the limit: got %q", got)
	}
}
