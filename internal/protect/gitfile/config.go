// Package gitfile reads and edits git's configuration and index without running git, which would
// obey them.
package gitfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Entry is one setting in a configuration file.
type Entry struct {
	// Key is as `git config --list` prints it: in lower case, but for the subsection.
	Key   string
	Value string
	// Bare is set for a key with no "=", which means true.
	Bare bool
}

// Parts splits the key.
func (e Entry) Parts() (section, subsection, name string) {
	first, last := strings.IndexByte(e.Key, '.'), strings.LastIndexByte(e.Key, '.')
	if first < 0 {
		return "", "", e.Key
	}
	if first < last {
		subsection = e.Key[first+1 : last]
	}
	return e.Key[:first], subsection, e.Key[last+1:]
}

// A Config is a parsed configuration file.
type Config struct {
	Entries []Entry
	text    []byte
	spans   [][2]int // where each entry stands in text
}

// ParseConfig reads a configuration as git does, and refuses what git refuses. It also refuses a
// zero byte, at which git would cut a key or value short.
func ParseConfig(text []byte) (Config, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return Config{}, errors.New("a zero byte in a git configuration")
	}
	config := Config{text: text}
	s := &scanner{text: text, at: len(text) - len(bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")))}
	section := ""
	for {
		start, ok := s.at, true
		c := s.next()
		switch {
		case s.ended:
			return config, nil
		case isSpace(c):
		case c == '#' || c == ';':
			s.skipLine()
		case c == '[':
			section, ok = s.section()
		case isLetter(c):
			var entry Entry
			entry, ok = s.entry(section, c)
			start = len(bytes.TrimRight(text[:start], " \t"))
			config.Entries, config.spans = append(config.Entries, entry), append(config.spans, [2]int{start, s.at})
		default:
			ok = false
		}
		if !ok {
			return Config{}, fmt.Errorf("bad git configuration in line %d", 1+bytes.Count(text[:start], []byte("\n")))
		}
	}
}

// Edit returns the text without the entries that drop picks, and with more at its end. It keeps
// comments and layout where it can.
func (c Config) Edit(drop func(Entry) bool, add []Entry) []byte {
	var text []byte
	var want []Entry
	at := 0
	for i, entry := range c.Entries {
		if !drop(entry) {
			want = append(want, entry)
			continue
		}
		text = append(text, c.text[at:max(at, c.spans[i][0])]...)
		at = c.spans[i][1]
	}
	text = append(text, c.text[at:]...)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	text, want = append(text, Format(add)...), append(want, add...)

	// A file that ends in a backslash, for one, would swallow what follows.
	if edited, err := ParseConfig(text); err != nil || !slices.Equal(edited.Entries, want) {
		return Format(want)
	}
	return text
}

// Format writes entries as a configuration file. It leaves out one with no section, which git ignores.
func Format(entries []Entry) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text []byte
	previous := ""
	for _, entry := range entries {
		section, subsection, name := entry.Parts()
		header := "[" + section + "]\n"
		switch strings.Count(entry.Key, ".") {
		case 0:
			continue
		case 1:
		default:
			header = "[" + section + ` "` + quote.Replace(subsection) + "\"]\n"
		}
		if header != previous {
			text, previous = append(text, header...), header
		}
		text = append(text, "\t"+name...)
		if !entry.Bare {
			text = append(text, ` = "`+quote.Replace(entry.Value)+`"`...)
		}
		text = append(text, '\n')
	}
	return text
}

type scanner struct {
	text  []byte
	at    int
	ended bool
}

// next returns a newline for CR LF, and at the end of the text.
func (s *scanner) next() byte {
	if s.at == len(s.text) {
		s.ended = true
		return '\n'
	}
	if bytes.HasPrefix(s.text[s.at:], []byte("\r\n")) {
		s.at++
	}
	s.at++
	return s.text[s.at-1]
}

func (s *scanner) skipLine() {
	for c := s.next(); c != '\n'; {
		c = s.next()
	}
}

// section reads what follows a "[", and returns the prefix of the keys under it.
func (s *scanner) section() (prefix string, ok bool) {
	var name []byte
	c := s.next()
	for ; isKeyChar(c) || c == '.'; c = s.next() {
		name = append(name, c)
	}
	name = append(bytes.ToLower(name), '.')
	if !isSpace(c) {
		return string(name), c == ']' && len(name) > 1
	}
	for isSpace(c) && c != '\n' {
		c = s.next()
	}
	if c != '"' {
		return "", false
	}
	for c = s.next(); c != '"'; c = s.next() {
		if c == '\\' {
			c = s.next()
		}
		if c == '\n' {
			return "", false
		}
		name = append(name, c)
	}
	return string(name) + ".", s.next() == ']'
}

func (s *scanner) entry(prefix string, c byte) (entry Entry, ok bool) {
	var name []byte
	for ; isKeyChar(c); c = s.next() {
		name = append(name, c)
	}
	entry.Key = prefix + strings.ToLower(string(name))
	for c == ' ' || c == '\t' {
		c = s.next()
	}
	if c != '=' {
		entry.Bare = true
		return entry, c == '\n'
	}
	entry.Value, ok = s.value()
	return entry, ok
}

func (s *scanner) value() (_ string, ok bool) {
	var value, blanks []byte // blanks count only if more follows them
	quoted := false
	for {
		c := s.next()
		switch {
		case c == '\n':
			return string(value), !quoted
		case !quoted && (c == '#' || c == ';'):
			s.skipLine()
			return string(value), true
		case !quoted && isSpace(c):
			if len(value) > 0 {
				blanks = append(blanks, c)
			}
			continue
		}
		value, blanks = append(value, blanks...), nil
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			escape := s.next()
			if i := strings.IndexByte(`tbn\"`, escape); i >= 0 {
				value = append(value, "\t\b\n\\\""[i])
			} else if escape != '\n' {
				return "", false
			}
		default:
			value = append(value, c)
		}
	}
}

func isSpace(c byte) bool   { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool  { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isKeyChar(c byte) bool { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }
