package plaintext

import "unicode/utf8"

// CharacterStart returns the offset of the character that holds byte i, so that a cut there splits none.
// It returns i at the end of the text, and among bytes that are not UTF-8.
func CharacterStart(text string, i int) int {
	for back := i; back >= 0 && back > i-utf8.UTFMax && back < len(text); back-- {
		if utf8.RuneStart(text[back]) {
			return back
		}
	}
	return i
}
