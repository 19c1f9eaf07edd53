package yamlfile

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// layout matches the places in a line where blanks are syntax and not text.
type layout struct{ start, inBrackets, end, blockText *regexp.Regexp }

var compileLayout = sync.OnceValue(func() layout {
	const blank = `[\pZ\p{Cf}]`
	return layout{
		start:      regexp.MustCompile(`^` + blank + `*(-` + blank + `+)*([\w.-]+:` + blank + `+)?`),
		inBrackets: regexp.MustCompile(`[\[{,:]` + blank + `+|` + blank + `+[\]}]`),
		end:        regexp.MustCompile(blank + `+(#` + blank + `|$)`),
		blockText:  regexp.MustCompile(`[:-] +[|>][-+\d]*( +#.*)?$`),
	}
})

// PlainBlanks undoes what pasting from a web page does to a document's layout. No-break
// and other Unicode spaces become plain ones, and invisible characters are dropped, but
// not within a value's text. first is the first line that changed, or 0.
func PlainBlanks(text string) (plain string, first int) {
	if !strings.ContainsFunc(text, func(r rune) bool { return plainBlank(r) != r }) {
		return text, 0
	}
	syntax := compileLayout()
	lines := strings.Split(text, "\n")
	blockIndent := -1 // of the key whose block of text the line is in
	for i, line := range lines {
		if blockIndent >= 0 && (indentOf(line) > blockIndent || indentOf(line) == len(line)) {
			continue
		}
		start := syntax.start.FindString(line)
		rest := line[len(start):]
		if strings.HasPrefix(rest, "#") {
			start, rest = PlainSpaces(start)+rest, ""
		} else {
			start = PlainSpaces(start)
		}
		if strings.HasPrefix(rest, "[") || strings.HasPrefix(rest, "{") {
			rest = syntax.inBrackets.ReplaceAllStringFunc(rest, PlainSpaces)
		}
		lines[i] = start + syntax.end.ReplaceAllStringFunc(rest, PlainSpaces)
		if first == 0 && lines[i] != line {
			first = i + 1
		}
		blockIndent = -1
		if rest != "" && syntax.blockText.MatchString(lines[i]) {
			blockIndent = indentOf(lines[i])
		}
	}
	return strings.Join(lines, "\n"), first
}

// PlainSpaces returns text with plain spaces for Unicode's, and no invisible characters.
func PlainSpaces(text string) string { return strings.Map(plainBlank, text) }

func plainBlank(r rune) rune {
	switch {
	case r <= unicode.MaxASCII:
		return r
	case unicode.Is(unicode.Zs, r):
		return ' '
	case unicode.Is(unicode.Cf, r):
		return -1
	}
	return r
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
