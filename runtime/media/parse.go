package media

import (
	"strings"
	"unicode"
)

// Parse returns text without its tags, and their paths in order. See [Parser] for exists.
func Parse(text string, exists func(path string) bool) (rest string, paths []string) {
	p := Parser{Exists: exists}
	rest, paths = p.Feed(text)
	last, more := p.Flush()
	return rest + last, append(paths, more...)
}

// A Parser takes the tags out of text that comes in pieces. The result does not depend
// on where the pieces end, and the time is linear in their length. The zero value is ready.
type Parser struct {
	// Exists, if set, settles where an unquoted path with spaces ends. Otherwise it ends
	// at its first extension or, with none, at its first space.
	Exists func(path string) bool

	pending strings.Builder // a line that has not ended
	fence   string          // what opened the code block that is still open
}

// Feed returns the text and the paths of the lines that piece completes.
func (p *Parser) Feed(piece string) (text string, paths []string) {
	end := strings.LastIndexByte(piece, '\n') + 1
	if end > 0 {
		p.pending.WriteString(piece[:end])
		text, paths = p.Flush()
	}
	p.pending.WriteString(piece[end:])
	return text, paths
}

// Flush returns the text and the paths of a last line that has no line end.
func (p *Parser) Flush() (text string, paths []string) {
	var kept strings.Builder
	for line := range strings.Lines(p.pending.String()) {
		if !p.isExample(line) {
			var found []string
			line, found = stripTags(line, p.Exists)
			paths = append(paths, found...)
		}
		kept.WriteString(line)
	}
	p.pending.Reset()
	return kept.String(), paths
}

// isExample reports whether the next line belongs to a code block or a block quote.
func (p *Parser) isExample(line string) bool {
	if p.fence != "" {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, p.fence) && strings.Trim(line, p.fence[:1]) == "" {
			p.fence = ""
		}
		return true
	}
	line = content(line)
	if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") {
		// With more backticks on its line, it is inline code.
		if info := strings.TrimLeft(line, line[:1]); line[0] == '~' || !strings.Contains(info, "`") {
			p.fence = line[:len(line)-len(info)]
			return true
		}
	}
	return strings.HasPrefix(line, ">")
}

func isInvisible(r rune) bool { return unicode.Is(unicode.Cf, r) }

// content returns a line without its margins and its list marker.
func content(line string) string {
	line = strings.TrimSpace(strings.TrimLeftFunc(line, isInvisible))
	marker, rest, _ := strings.Cut(line, " ")
	afterDigits := strings.TrimLeftFunc(marker, unicode.IsDigit)
	if marker == "-" || marker == "*" || marker == "+" ||
		afterDigits != marker && (afterDigits == "." || afterDigits == ")") {
		return strings.TrimSpace(rest)
	}
	return line
}

// stripTags takes the tags out of a line, and drops a line that held nothing else.
func stripTags(line string, exists func(string) bool) (rest string, paths []string) {
	body := strings.TrimRight(line, "\r\n")
	var kept []byte
	var spans map[int]int
	copied := 0
	for i := 0; i < len(body); {
		switch {
		case body[i] == '`':
			if spans == nil {
				spans = codeSpans(body)
			}
			i = max(spans[i], i+backticks(body[i:]))
		case body[i] == '"':
			i += max(1, jsonValue(body[i:]))
		case hasKeyword(body[i:]):
			t, ok := readTag(body[copied:], i-copied, exists)
			if !ok {
				i += len(keyword)
				continue
			}
			paths = append(paths, t.path)
			kept = append(kept, body[copied:copied+t.start]...)
			copied += t.end
			if len(kept) == 0 || kept[len(kept)-1] == ' ' {
				copied = len(body) - len(strings.TrimLeft(body[copied:], " "))
			}
			i = copied
		default:
			i++
		}
	}
	if paths == nil {
		return line, nil
	}
	if rest = string(kept) + body[copied:]; content(rest) == "" {
		return "", paths
	}
	return strings.TrimRight(rest, " \t") + line[len(body):], paths
}

func backticks(text string) int { return len(text) - len(strings.TrimLeft(text, "`")) }

// codeSpans maps the start of each run of backticks to the end of the next of its length.
func codeSpans(line string) map[int]int {
	spans, latest := map[int]int{}, map[int]int{}
	for i := 0; i < len(line); i++ {
		if line[i] != '`' {
			continue
		}
		n := backticks(line[i:])
		if start, ok := latest[n]; ok {
			spans[start] = i + n
		}
		latest[n] = i
		i += n - 1
	}
	return spans
}

// jsonValue returns the length of a JSON key's closing quote with the string that follows,
// or 0. A tag in there is a tool's output that the reply quotes.
func jsonValue(text string) int {
	for _, opening := range []string{`":"`, `": "`} {
		if !strings.HasPrefix(text, opening) {
			continue
		}
		for i := len(opening); i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case '"':
				return i + 1
			}
		}
		return len(text)
	}
	return 0
}
