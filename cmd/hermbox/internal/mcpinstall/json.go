package mcpinstall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

type jsonFormat struct{ comments bool }

func (f jsonFormat) decode(text string) (values map[string]any, _ error) {
	root, err := parseJSON(text)
	switch {
	case err != nil:
		return nil, err
	case root.Value.Kind() != '{':
		return nil, errors.New("it does not hold a JSON object")
	case !f.comments && !json.Valid([]byte(text)):
		return nil, errors.New("it has a comment or a trailing comma, which this agent does not take")
	}
	root.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(root.Pack()))
	decoder.UseNumber()
	err = decoder.Decode(&values)
	return values, err
}

func parseJSON(text string) (hujson.Value, error) {
	root, err := hujson.Parse([]byte(text + "\n")) // a comment may end the file
	if err != nil {
		// The rest may quote a secret.
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return root, fmt.Errorf("it is not valid JSON at %s", place)
	}
	return root, nil
}

func (jsonFormat) set(text string, key []string, value any) (splice, error) {
	found, rest, err := findJSON(text, key)
	if err != nil {
		return splice{}, err
	}
	object, isObject := found.Value.(*hujson.Object)
	if len(rest) == 0 || !isObject {
		return splice{found.StartOffset, found.EndOffset, encode(withValue(nil, rest, value))}, nil
	}
	var first, last *hujson.Value
	if n := len(object.Members); n > 0 {
		first, last = &object.Members[0].Name, &object.Members[n-1].Value
	}
	value = withValue(nil, rest[1:], value)
	written := indented(value, indentUnit(text))
	if first != nil && lineStart(text, first.StartOffset) <= found.StartOffset {
		written = encode(value)
	}
	return insertJSON(text, found, first, last, []string{encode(rest[0]) + ": " + written}), nil
}

func (jsonFormat) extend(text string, key []string, items []any) (splice, error) {
	found, _, err := findJSON(text, key)
	if err != nil {
		return splice{}, err
	}
	var first, last *hujson.Value
	if elements := found.Value.(*hujson.Array).Elements; len(elements) > 0 {
		first, last = &elements[0], &elements[len(elements)-1]
	}
	var entries []string
	for _, item := range items {
		entries = append(entries, encode(item))
	}
	return insertJSON(text, found, first, last, entries), nil
}

// findJSON follows a key as far as it exists, and returns the part that does not.
func findJSON(text string, key []string) (found hujson.Value, rest []string, err error) {
	found, err = parseJSON(text)
	for rest = key; err == nil && len(rest) > 0; rest = rest[1:] {
		object, isObject := found.Value.(*hujson.Object)
		if !isObject {
			break
		}
		// Of two members with one name, the last counts. In opencode's permissions that holds for patterns too.
		at, pattern := -1, ""
		for i, member := range object.Members {
			name := member.Name.Value.(hujson.Literal).String()
			if name == rest[0] {
				at, pattern = i, ""
			} else if matches, _ := path.Match(name, rest[0]); matches {
				pattern = name
			}
		}
		if at < 0 {
			break
		}
		if pattern != "" {
			err = fmt.Errorf("%q comes after %s, and would override it; move it to the top of its group",
				pattern, strings.Join(key, "."))
		}
		found = object.Members[at].Value
	}
	return found, rest, err
}

// insertJSON adds entries to the end of an object or a list, laid out like those that it has. first and last
// are the tokens at its two ends, or nil if it is empty.
func insertJSON(text string, container hujson.Value, first, last *hujson.Value, entries []string) splice {
	closing := container.EndOffset - 1
	// What stands between the last entry and the closing bracket stays with that entry.
	start := container.StartOffset + 1
	if last != nil {
		start = last.EndOffset
	}
	tail := strings.TrimRight(text[start:closing], " \t\r\n")
	end := start + len(tail)
	tail = strings.ReplaceAll(tail, "\r\n", "\n")

	outer := indentAt(text, container.StartOffset)
	separator := "\n" + outer + indentUnit(text)
	switch {
	case first != nil && lineStart(text, first.StartOffset) > container.StartOffset:
		separator = "\n" + indentAt(text, first.StartOffset)
	case first != nil && !strings.Contains(tail, "//"):
		separator = " "
	}
	var added []string
	for _, entry := range entries {
		added = append(added, separator+strings.ReplaceAll(entry, "\n", separator))
	}
	inserted := strings.Join(added, ",")
	switch {
	case last == nil && !strings.Contains(text[end:closing], "\n"):
		return splice{start, closing, tail + inserted + "\n" + outer}
	case last == nil:
		return splice{start, end, tail + inserted}
	case last.AfterExtra != nil: // that is how the parser notes a trailing comma
		return splice{start, end, tail + inserted + ","}
	}
	return splice{start, end, "," + tail + inserted}
}

// indented spreads objects over lines, and keeps a list on one.
func indented(value any, unit string) string {
	table, isTable := value.(map[string]any)
	if !isTable || len(table) == 0 {
		return encode(value)
	}
	var members []string
	for name, inner := range table {
		members = append(members, "\n"+encode(name)+": "+indented(inner, unit))
	}
	slices.Sort(members)
	return "{" + strings.ReplaceAll(strings.Join(members, ","), "\n", "\n"+unit) + "\n}"
}

// indentAt returns the space at the start of the line that holds an offset.
func indentAt(text string, offset int) string {
	line := text[lineStart(text, offset):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// indentUnit returns the space before the first key that has any.
func indentUnit(text string) string {
	for line := range strings.Lines(text) {
		if indent := indentAt(line, 0); indent != "" && strings.HasPrefix(line[len(indent):], `"`) {
			return indent
		}
	}
	return "  "
}
