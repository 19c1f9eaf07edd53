package media

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	keyword = "MEDIA:"

	maxWrappers   = 3
	maxQuotedPath = 4096
	// maxReadings is how many ends an unquoted path is allowed to have.
	maxReadings = 12
	maxRunOns   = 3
)

// A tag is a path, and the part of its line that goes with it.
type tag struct {
	path       string
	start, end int
}

func hasKeyword(text string) bool {
	return len(text) >= len(keyword) && text[0]|0x20 == 'm' && strings.EqualFold(text[:len(keyword)], keyword)
}

// closer returns what closes a quote, a bracket or an emphasis, or "" for anything else.
func closer(opener rune) string {
	const pairs = "``\"\"''**__()[]“”‘’「」『』（）【】《》"
	for rest := pairs; rest != ""; {
		first, size := utf8.DecodeRuneInString(rest)
		if first == opener {
			return rest[size : 2*size]
		}
		rest = rest[2*size:]
	}
	return ""
}

// readTag reads the tag whose keyword is at line[at].
func readTag(line string, at int, exists func(string) bool) (t tag, ok bool) {
	if at > 0 && isAlphanumeric(line[at-1]) {
		return t, false
	}
	t.start, t.end = at, at+len(keyword)
	t.unwrap(line, "*_") // **MEDIA:** path
	spaced := t.skip(line, " \t", len(line)) != ""
	emphasis := t.skip(line, "*_", maxWrappers)

	text := line[t.end:]
	if path, size := quoted(text); isAbsolute(path) || line[at:at+len(keyword)] == keyword && isFileName(path) {
		t.path, t.end = path, t.end+size
	} else {
		t.skip(line, `"'`, 1) // a quote that is never closed
		underscored := strings.HasSuffix(line[:t.start], "_") || strings.Contains(emphasis, "_")
		readings := readBare(line[t.end:], underscored)
		if len(readings) == 0 || !meansFile(readings[0], line[at:at+len(keyword)] == keyword, spaced) {
			return t, false
		}
		t.path = readings[0]
		if len(readings) > 1 && exists != nil {
			t.path = readings[max(0, slices.IndexFunc(readings, exists))]
		}
		t.end += len(t.path)
	}
	t.skip(line, emphasis, len(emphasis))
	t.unwrap(line, `*_"'([“‘「『（【《`)
	return t, true
}

// meansFile tells a tag from prose such as "social media: /r/golang". A relative path
// counts where the intent is plain, so that its receipt can say what is wrong with it.
func meansFile(path string, capitals, spaced bool) bool {
	if isAbsolute(path) {
		return capitals || !spaced || hasExtension(path) && !strings.Contains(path, " ")
	}
	return capitals && !spaced && isFileName(path) && !strings.Contains(path, " ")
}

// skip extends the tag over at most limit of the given characters, and returns them.
func (t *tag) skip(line, characters string, limit int) string {
	from := t.end
	for t.end < len(line) && t.end-from < limit && strings.IndexByte(characters, line[t.end]) >= 0 {
		t.end++
	}
	return line[from:t.end]
}

// unwrap extends the tag over the pairs around it that begin with one of openers.
func (t *tag) unwrap(line, openers string) {
	for range maxWrappers {
		opener, size := utf8.DecodeLastRuneInString(line[:t.start])
		if !strings.ContainsRune(openers, opener) || !strings.HasPrefix(line[t.end:], closer(opener)) {
			return
		}
		t.start, t.end = t.start-size, t.end+len(closer(opener))
	}
}

// quoted returns what is in the quotes that text starts with, and its size with them.
func quoted(text string) (path string, size int) {
	opener, width := utf8.DecodeRuneInString(text)
	if closer(opener) == "" {
		return "", 0
	}
	path, _, closed := strings.Cut(text[width:min(len(text), maxQuotedPath)], closer(opener))
	if !closed {
		return "", 0
	}
	return path, len(path) + 2*width
}

// readBare returns the paths that text may start with, the likeliest first.
func readBare(text string, underscored bool) []string {
	var extended, plain, runOn []string
	add := func(path string, wordEnds bool) {
		path = trimPunctuation(path, underscored)
		switch {
		case path == "" || slices.Contains(extended, path) || slices.Contains(plain, path):
		case hasExtension(path):
			extended = append(extended, path)
		case wordEnds && len(extended) == 0:
			plain = append(plain, path)
		}
	}
	end, tries := len(text), 0
	for i, r := range text {
		if r == '`' || r == '"' || r == '|' || r == '<' || hasKeyword(text[i:]) {
			end = i
			break
		}
		if len(runOn) < maxRunOns && startsRunOn(text, i) {
			runOn = append(runOn, text[:i])
		}
		wordEnds := unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.IsPunct(r)
		if !wordEnds && (r <= unicode.MaxASCII && !strings.ContainsRune(",;:)]}[*", r) || !hasExtension(text[:i])) {
			continue
		}
		// A second path is no part of the first.
		if tries++; tries == maxReadings || r == ' ' && isAbsolute(text[i+1:]) {
			end = i
			break
		}
		add(text[:i], wordEnds)
	}
	add(text[:end], true)
	if len(extended) == 0 {
		return slices.Concat(plain, runOn)
	}
	return slices.Concat(extended[:1], runOn, plain, extended[1:])
}

// startsRunOn reports whether a sentence may start at text[i], straight after an extension, as in
// "plot.pngHere is the plot".
func startsRunOn(text string, i int) bool {
	isCapital := func(c byte) bool { return 'A' <= c && c <= 'Z' }
	return i > 0 && isCapital(text[i]) && !isCapital(text[i-1]) && hasExtension(text[:i])
}

// trimPunctuation takes the sentence's punctuation off the end of a path.
func trimPunctuation(path string, underscored bool) string {
	punctuation := " \t.,;:!?'*)]}"
	if underscored {
		punctuation += "_"
	}
	trimmed := strings.TrimRight(path, punctuation)
	if strings.HasPrefix(path[len(trimmed):], ")") && strings.Count(trimmed, "(") > strings.Count(trimmed, ")") {
		return path[:len(trimmed)+1]
	}
	return trimmed
}

func isAbsolute(path string) bool {
	hasDrive := len(path) > 2 && isAlphanumeric(path[0]) && path[1] == ':' && (path[2] == '\\' || path[2] == '/')
	return hasDrive || strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~/")
}

func isFileName(path string) bool { return hasExtension(path) && !strings.Contains(path, "://") }

// hasExtension knows no list of them. A number, as in v1.2, is none.
func hasExtension(path string) bool {
	const longest = 10
	for i := len(path) - 1; i > 0 && i >= len(path)-1-longest; i-- {
		if !isAlphanumeric(path[i]) {
			return path[i] == '.' && path[i-1] != ' ' && strings.ContainsFunc(path[i:], unicode.IsLetter)
		}
	}
	return false
}

func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }
