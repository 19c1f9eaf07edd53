package mcpinstall

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

type tomlFormat struct{}

func (tomlFormat) decode(text string) (map[string]any, error) {
	values := map[string]any{}
	err := toml.Unmarshal([]byte(text), &values)
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := located.Position() // its text may quote a secret
		return nil, fmt.Errorf("it is not valid TOML at line %d, column %d", line, column)
	}
	return values, err
}

// A statement is a table's header, or a key with its value.
type statement struct {
	// table is the header that it stands under, or is. key includes that.
	table, key []string
	isHeader   bool
	// The offsets are those of its value, and of the end of its last line, before the line break.
	valueStart, valueEnd, end int
}

// statements is for valid text.
func statements(text string) (all []statement) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset([]byte(text))
	// The parser does not say where a statement ends, so each is ended by the line that follows it.
	open := false
	endAt := func(offset int) {
		if open {
			last := &all[len(all)-1]
			last.end = len(strings.TrimRight(text[:offset], " \t\r\n"))
			last.valueEnd = min(last.valueEnd, last.end)
		}
		open = false
	}
	var table []string
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.Comment {
			endAt(int(node.Raw.Offset))
			continue
		}
		var names []string
		var keyEnd int
		for parts := node.Key(); parts.Next(); {
			part := parts.Node()
			names, keyEnd = append(names, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
		}
		endAt(lineStart(text, keyEnd))
		s := statement{table: table, key: slices.Concat(table, names), valueEnd: len(text)}
		if node.Kind != unstable.KeyValue {
			table = names
			s.table, s.key, s.isHeader = names, names, true
		}
		s.valueStart = len(text) - len(strings.TrimLeft(text[keyEnd:], " \t="))
		if comment := node.Next(); comment != nil {
			s.valueEnd = len(strings.TrimRight(text[:comment.Raw.Offset], " \t"))
		}
		all, open = append(all, s), true
	}
	endAt(len(text))
	return all
}

func (f tomlFormat) set(text string, key []string, value any) (splice, error) {
	parent := key[:len(key)-1]
	var after *statement
	for _, s := range statements(text) {
		switch {
		case !s.isHeader && hasPrefix(key, s.key):
			values, err := f.decode(text)
			old, _ := lookUp(values, s.key) // it is there
			// The key may lie in an inline table, which is then written again.
			return splice{s.valueStart, s.valueEnd, tomlValue(withValue(old, key[len(s.key):], value))}, err
		case slices.Equal(s.table, parent):
			after = &s
		case !s.isHeader && len(s.table) < len(parent) && hasPrefix(s.key, parent):
			after = &s // a table that dotted keys have made cannot get a header
		}
	}
	if after != nil {
		return splice{after.end, after.end, "\n" + tomlKey(key[len(after.table):]) + " = " + tomlValue(value)}, nil
	}
	line := tomlKey(key[len(parent):]) + " = " + tomlValue(value) + "\n"
	switch {
	case len(parent) == 0 && text == "":
		return splice{0, 0, line}, nil
	case len(parent) == 0:
		at := 0
		if strings.HasPrefix(text, "#:") { // a directive for editors, which must stay first
			at = strings.IndexByte(text, '\n') + 1
		}
		return splice{at, at, line + "\n"}, nil
	}
	section := "[" + tomlKey(parent) + "]\n" + line
	if text != "" {
		section = "\n" + section
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		section = "\n" + section
	}
	return splice{len(text), len(text), section}, nil
}

func (f tomlFormat) extend(text string, key []string, items []any) (splice, error) {
	values, err := f.decode(text)
	if err != nil {
		return splice{}, err
	}
	old, _ := lookUp(values, key) // it is there
	for _, s := range statements(text) {
		// At the front, no comment or comma is in the way.
		if !s.isHeader && slices.Equal(s.key, key) && len(old.([]any)) > 0 {
			return splice{s.valueStart, s.valueStart + 1, strings.TrimSuffix(tomlValue(items), "]") + ", "}, nil
		}
	}
	return f.set(text, key, slices.Concat(old.([]any), items))
}

func hasPrefix(key, prefix []string) bool {
	return len(key) >= len(prefix) && slices.Equal(key[:len(prefix)], prefix)
}

func tomlKey(key []string) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	parts := slices.Clone(key)
	for i, part := range parts {
		if part == "" || strings.Trim(part, bare) != "" {
			parts[i] = encode(part)
		}
	}
	return strings.Join(parts, ".")
}

// tomlValue writes a value on one line. JSON's strings, numbers and booleans are TOML's too.
func tomlValue(value any) string {
	var parts []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			parts = append(parts, tomlValue(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, tomlKey([]string{name})+" = "+tomlValue(value[name]))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	}
	return encode(value)
}
