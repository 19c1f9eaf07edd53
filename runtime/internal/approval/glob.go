package approval

import (
	"strings"
	"unicode/utf8"
)

const globCharacters = "*?["

func isGlob(s string) bool { return strings.ContainsAny(s, globCharacters) }

// MatchGlob matches as Python's fnmatch does, for which Hermes's patterns are
// written: * and ? match slashes too, [!a] negates, and nothing is malformed.
func MatchGlob(pattern, text string) bool {
	var retryPattern, retryText string // after the last star
	for text != "" {
		if rest, ok := strings.CutPrefix(pattern, "*"); ok {
			if rest == "" {
				return true
			}
			pattern, retryPattern, retryText = rest, rest, text
			continue
		}
		r, size := utf8.DecodeRuneInString(text)
		if rest, ok := matchRune(pattern, r); ok {
			pattern, text = rest, text[size:]
			continue
		}
		if retryPattern == "" {
			return false
		}
		_, size = utf8.DecodeRuneInString(retryText)
		retryText = retryText[size:]
		pattern, text = retryPattern, retryText
	}
	return strings.Trim(pattern, "*") == ""
}

// matchRune matches r against the first element of pattern.
func matchRune(pattern string, r rune) (rest string, ok bool) {
	first, size := utf8.DecodeRuneInString(pattern)
	if first == '[' {
		set, negated := strings.CutPrefix(pattern[1:], "!")
		// The first character is a member even if it is "]".
		if end := strings.IndexByte(set[min(1, len(set)):], ']') + 1; end > 0 {
			return set[end+1:], inSet([]rune(set[:end]), r) != negated
		}
	}
	return pattern[size:], size > 0 && (first == '?' || first == r)
}

func inSet(set []rune, r rune) bool {
	for i := 0; i < len(set); i++ {
		low, high := set[i], set[i]
		if i+2 < len(set) && set[i+1] == '-' {
			high = set[i+2]
			i += 2
		}
		if low <= r && r <= high {
			return true
		}
	}
	return false
}
