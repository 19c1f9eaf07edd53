package dotenv

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/textfile"
)

// Set returns text with name assigned value, which then reads back exactly.
// An existing assignment keeps its place, its "export" and its comment.
func Set(text, name, value string) (string, error) {
	entries, err := parseForEdit(text)
	if err != nil {
		return "", err
	}
	found := false
	for _, e := range slices.Backward(entries) {
		if e.Name == name {
			text, found = text[:e.valueStart]+quote(value)+text[e.valueEnd:], true
		}
	}
	if found {
		return text, nil
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + name + "=" + quote(value) + "\n", nil
}

// Unset returns text without any assignment to name.
func Unset(text, name string) (string, error) {
	entries, err := parseForEdit(text)
	if err != nil {
		return "", err
	}
	for _, e := range slices.Backward(entries) {
		if e.Name == name {
			text = text[:e.start] + text[e.end:]
		}
	}
	return text, nil
}

// parseForEdit refuses a file with a bad line, whose open quote could swallow
// what is written after it.
func parseForEdit(text string) ([]Entry, error) {
	entries := Parse(text)
	for _, e := range entries {
		if e.Fault != "" {
			return nil, &textfile.LineError{Line: e.Line, Cause: e.Fault + "; correct that line first"}
		}
	}
	return entries, nil
}

func quote(value string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:=@,"
	if value != "" && strings.Trim(value, plain) == "" {
		return value
	}
	// No quoting stops expansion, but the default of the nameless variable
	// yields a "$" that is not scanned again.
	value = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "${", "${:-$}{").Replace(value)
	if strings.HasSuffix(value, `\`) {
		value += "${:-}" // python-dotenv takes \\" for an escaped quote
	}
	return `"` + value + `"`
}
