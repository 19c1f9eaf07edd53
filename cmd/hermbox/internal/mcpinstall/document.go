package mcpinstall

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Change is one key's. Its values are written as JSON.
type Change struct {
	Key string `json:"key"`
	// Action is "set", or "add" if Value holds the items that a list has gained.
	Action string          `json:"action"`
	Value  json.RawMessage `json:"value"`
	// Was is the value that a set has replaced.
	Was json.RawMessage `json:"was,omitempty"`
}

// A format edits the text of one kind of file. The edits are for text that it can decode.
type format interface {
	decode(text string) (map[string]any, error)
	// set makes the tables that are missing on the way to the key.
	set(text string, key []string, value any) (splice, error)
	// extend adds to a list that exists.
	extend(text string, key []string, items []any) (splice, error)
}

// A splice puts new text, with LF line ends, in the place of a range.
type splice struct {
	start, end int
	text       string
}

// A document is a file of settings that is being edited.
type document struct {
	format  format
	text    string
	values  map[string]any
	changes []Change
}

func newDocument(formatName, text string) (*document, error) {
	d := &document{text: text}
	switch formatName {
	case "toml":
		d.format = tomlFormat{}
	case "json", "jsonc":
		d.format = jsonFormat{comments: formatName == "jsonc"}
		if strings.TrimSpace(text) == "" {
			d.text = "{}\n"
		}
	default:
		return nil, fmt.Errorf("its description has the format %q, and not json, jsonc, toml or text", formatName)
	}
	var err error
	d.values, err = d.format.decode(d.text)
	return d, err
}

// appendText returns a file of prose with a paragraph, which it may have already.
func appendText(text, paragraph string) *document {
	if strings.Contains(strings.ReplaceAll(text, "\r\n", "\n"), strings.TrimSpace(paragraph)) {
		return &document{text: text}
	}
	change := Change{Key: "text", Action: "add", Value: []byte(encode([]string{paragraph}))}
	if text != "" {
		paragraph = "\n" + paragraph
	}
	if strings.Contains(text, "\r\n") {
		paragraph = strings.ReplaceAll(paragraph, "\n", "\r\n")
	}
	return &document{text: text + paragraph, changes: []Change{change}}
}

// set gives a key a value. A table is merged into one that is there.
func (d *document) set(key []string, value any) error {
	old, err := lookUp(d.values, key)
	if err != nil {
		return err
	}
	_, wasTable := old.(map[string]any)
	if table, isTable := value.(map[string]any); isTable && (wasTable || old == nil) {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			if err := d.set(append(slices.Clip(key), name), table[name]); err != nil {
				return err
			}
		}
		return nil
	}
	// Even if the value stays, the format may know that it has no effect.
	edit, err := d.format.set(d.text, key, value)
	if err != nil || encode(old) == encode(value) {
		return err
	}
	change := Change{Key: strings.Join(key, "."), Action: "set", Value: []byte(encode(value))}
	if old != nil {
		change.Was = []byte(encode(old))
	}
	return d.apply(edit, key, change)
}

// add gives a list those of the items that it lacks.
func (d *document) add(key, items []string) error {
	old, err := lookUp(d.values, key)
	if err != nil {
		return err
	}
	if old == nil {
		return d.set(key, anyList(items))
	}
	list, isList := old.([]any)
	if !isList {
		return fmt.Errorf("%s is not a list", strings.Join(key, "."))
	}
	missing := slices.DeleteFunc(anyList(items), func(item any) bool { return slices.Contains(list, item) })
	if len(missing) == 0 {
		return nil
	}
	edit, err := d.format.extend(d.text, key, missing)
	if err != nil {
		return err
	}
	return d.apply(edit, key, Change{Key: strings.Join(key, "."), Action: "add", Value: []byte(encode(missing))})
}

// apply makes an edit, provided that the result can be read and differs in that key alone.
func (d *document) apply(edit splice, key []string, change Change) error {
	if strings.Contains(d.text, "\r\n") {
		edit.text = strings.ReplaceAll(edit.text, "\n", "\r\n")
	}
	text := d.text[:edit.start] + edit.text + d.text[edit.end:]
	values, err := d.format.decode(text)
	value, _ := lookUp(values, key) // without one, the edit is refused
	if err != nil || value == nil || encode(withValue(d.values, key, value)) != encode(values) {
		return fmt.Errorf("%s is written in a way that hermbox cannot edit; take it out", change.Key)
	}
	d.text, d.values, d.changes = text, values, append(d.changes, change)
	return nil
}

// lookUp returns nil for a key that has no value.
func lookUp(values map[string]any, key []string) (any, error) {
	var value any = values
	for i, name := range key {
		table, isTable := value.(map[string]any)
		if !isTable && value != nil {
			return nil, fmt.Errorf("%s is one value, where hermbox needs a group of settings",
				strings.Join(key[:i], "."))
		}
		value = table[name]
	}
	return value, nil
}

// withValue returns a copy of a table in which a key has a value. With no key it returns the value.
func withValue(table any, key []string, value any) any {
	if len(key) == 0 {
		return value
	}
	old, _ := table.(map[string]any) // it may be missing
	next := map[string]any{}
	maps.Copy(next, old)
	next[key[0]] = withValue(old[key[0]], key[1:], value)
	return next
}

// encode returns a value as JSON, or in Go's notation if it holds one of TOML's NaNs and infinities.
func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprintf("%q", fmt.Sprint(value))
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// lineStart returns the offset of the line that holds an offset.
func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }
