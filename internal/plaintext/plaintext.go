// Package plaintext makes untrusted text safe to show on a terminal.
package plaintext

import (
	"strconv"
	"strings"
	"unicode"
)

// Line returns s as one line in which every control, formatting or invisible
// character is spelt out as a Go escape, so that it cannot move the cursor,
// change colours or reorder what the reader sees.
func Line(s string) string {
	var line strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		quoted := strconv.QuoteRune(r)
		line.WriteString(quoted[1 : len(quoted)-1])
	}
	return line.String()
}

// Exact is [Line] for text that a person is to approve. It also spells out the characters that count as
// graphic and yet show as nothing, or as a space.
func Exact(s string) string {
	const blankBraille = '\u2800'
	var line strings.Builder
	for _, r := range Line(s) {
		if r == blankBraille || r != ' ' &&
			unicode.In(r, unicode.Zs, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}

// Cut is [Line] of at most the first limit bytes of s, with a mark if there were more.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return Line(s)
	}
	return Line(strings.ToValidUTF8(s[:limit], "")) + "…"
}
