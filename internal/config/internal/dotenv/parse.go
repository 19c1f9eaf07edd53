// Package dotenv reads and edits .env files in python-dotenv's syntax.
//
// joho/godotenv would not do: it expands $NAME, does not expand in single
// quotes, gives up at the first bad line, and reports no line numbers.
package dotenv

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hermbox/hermbox/internal/textfile"
)

// An Entry is one assignment, or one line that failed to be one.
type Entry struct {
	Name  string
	Value string
	Line  int
	Fault string // why the line is bad; it never quotes the line
	// Unquoted is text that may hide another assignment: a value written without
	// quotes, or what follows the name in a bad line.
	Unquoted string

	start, valueStart, valueEnd, end int // offsets in the text
}

// Parse returns the entries of text, whose lines end in LF, in order and with
// ${NAME} unexpanded. A name without "=" sets nothing and is left out.
func Parse(text string) []Entry {
	var entries []Entry
	s := scanner{text: text}
	for line := 1; s.pos < len(text); {
		e := Entry{Line: line, start: s.pos}
		assigns := s.assignment(&e)
		s.take(func(r rune) bool { return r != '\n' })
		s.accept("\n")
		e.end = s.pos
		if e.Fault != "" {
			_, e.Unquoted, _ = strings.Cut(text[e.start:e.end], e.Name)
		}
		if assigns || e.Fault != "" {
			entries = append(entries, e)
		}
		line += strings.Count(text[e.start:e.end], "\n")
	}
	return entries
}

type scanner struct {
	text string
	pos  int
}

func isBlank(r rune) bool { return r != '\n' && unicode.IsSpace(r) }

func (s *scanner) rest() string { return s.text[s.pos:] }

func (s *scanner) accept(prefix string) bool {
	found := strings.HasPrefix(s.rest(), prefix)
	if found {
		s.pos += len(prefix)
	}
	return found
}

func (s *scanner) take(wanted func(rune) bool) string {
	start := s.pos
	s.pos = len(s.text) - len(strings.TrimLeftFunc(s.rest(), wanted))
	return s.text[start:s.pos]
}

// atLineEnd skips blanks and reports whether only a comment is left.
func (s *scanner) atLineEnd() bool {
	s.take(isBlank)
	return s.rest() == "" || s.rest()[0] == '\n' || s.rest()[0] == '#'
}

// skipExport skips the word "export", but not the start of a longer name.
func (s *scanner) skipExport() {
	after, found := strings.CutPrefix(s.rest(), "export")
	name := strings.TrimLeftFunc(after, isBlank)
	if found && name != after {
		s.pos = len(s.text) - len(name)
	}
}

func (s *scanner) assignment(e *Entry) bool {
	s.take(isBlank)
	s.skipExport()
	if s.atLineEnd() {
		return false
	}
	e.Name = s.take(func(r rune) bool { return r != '=' && r != '#' && !unicode.IsSpace(r) })
	if n := len(e.Name); n > 2 && e.Name[0] == '\'' && e.Name[n-1] == '\'' {
		e.Name = e.Name[1 : n-1]
	}
	if s.atLineEnd() {
		return false
	}
	hasEquals := s.accept("=")
	if e.Name == "" || strings.ContainsAny(e.Name, `"'`) || !hasEquals {
		e.Fault = "expected NAME=value"
		return false
	}
	blanks := s.take(isBlank)
	e.valueStart = s.pos
	switch {
	case blanks != "" && s.atLineEnd():
		// python-dotenv would make the comment in "A= # fill in" the value.
		s.pos -= len(blanks)
		e.valueStart = s.pos
	case s.accept(`'`):
		e.Value, e.Fault = s.quoted('\'', `\'`, `\'`)
	case s.accept(`"`):
		e.Value, e.Fault = s.quoted('"', `\'"abfnrtv`, "\\'\"\a\b\f\n\r\t\v")
	default:
		e.Value = s.unquoted()
		e.Unquoted = e.Value
	}
	e.valueEnd = s.pos
	if e.Fault == "" && !s.atLineEnd() {
		e.Fault = "text after the closing quote"
	}
	if e.Fault == "" && !utf8.ValidString(s.text[e.start:e.valueEnd]) {
		e.Value, e.Fault = "", textfile.StrayByte
	}
	return true
}

// quoted reads up to the closing quote. A backslash before a byte of escapes
// stands for the byte at the same index of meanings.
func (s *scanner) quoted(quote byte, escapes, meanings string) (value, fault string) {
	var b strings.Builder
	for i := s.pos; i < len(s.text); i++ {
		c := s.text[i]
		if c == quote {
			s.pos = i + 1
			return b.String(), ""
		}
		if c == '\\' && i+1 < len(s.text) {
			if n := strings.IndexByte(escapes, s.text[i+1]); n >= 0 {
				c = meanings[n]
				i++
			}
		}
		b.WriteByte(c)
	}
	return "", "the quote is never closed"
}

func (s *scanner) unquoted() string {
	value, _, _ := strings.Cut(s.rest(), "\n")
	afterBlank := false
	for i, r := range value {
		if r == '#' && afterBlank {
			value = value[:i]
			break
		}
		afterBlank = isBlank(r)
	}
	value = strings.TrimRightFunc(value, isBlank)
	s.pos += len(value)
	return value
}
