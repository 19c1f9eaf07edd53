// Package argv fills in the templates of the process capability. Manifest validation
// and the host functions share it, so that what is reviewed is what runs.
//
// A template is a list of arguments and no shell reads it, so a value cannot become
// two arguments. Nor can it become an option.
package argv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The placeholders that the host supplies. Any other is the name of a setting.
const (
	Command   = "command"
	Sandbox   = "sandbox"
	Dir       = "dir"
	CPU       = "cpu"
	MemoryMB  = "memory_mb"
	DiskMB    = "disk_mb"
	Volume    = "volume"
	IdleWatch = "idle_watch"
)

// Workspace is the project's path, unless the plugin has a setting of that name. So it is not built in.
const Workspace = "workspace"

// IsBuiltin reports whether the host supplies a placeholder.
func IsBuiltin(name string) bool {
	_, isDir := Subdirectory(name)
	return isDir || slices.Contains([]string{Command, Sandbox, CPU, MemoryMB, DiskMB, Volume, IdleWatch}, name)
}

// Subdirectory returns NAME for the placeholder dir/NAME, and nothing for dir itself.
func Subdirectory(placeholder string) (name string, ok bool) {
	name, ok = strings.CutPrefix(placeholder, Dir+"/")
	if !ok {
		return "", placeholder == Dir
	}
	return name, name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

// A Template is the arguments that follow a program's name.
type Template struct {
	// words alternate between literal text and the names of placeholders.
	words  [][]string
	fields []field
	// TakesCommand says that the host's command follows the arguments.
	TakesCommand bool
}

// Parse reads a template.
func Parse(arguments []string) (Template, error) {
	var t Template
	if mark := slices.Index(arguments, inputMark); mark >= 0 {
		for _, text := range arguments[mark+1:] {
			f, err := parseField(text)
			if err != nil {
				return Template{}, fmt.Errorf("%.80q: %w", text, err)
			}
			t.fields = append(t.fields, f)
		}
		if arguments = arguments[:mark]; t.fields == nil {
			return Template{}, errors.New("no field follows " + inputMark)
		}
	} else if n := len(arguments); n > 0 && arguments[n-1] == "{"+Command+"}" {
		arguments, t.TakesCommand = arguments[:n-1], true
	}
	for _, argument := range arguments {
		word, err := parseWord(argument)
		if err != nil {
			return Template{}, fmt.Errorf("%.80q: %w", argument, err)
		}
		t.words = append(t.words, word)
	}
	return t, checkPaths(t.fields)
}

func parseWord(argument string) ([]string, error) {
	word, err := splitWord(argument)
	if len(word) > 1 && isOption(word[0]) && !strings.Contains(word[0], "=") {
		return nil, errors.New("a placeholder in an option must come after its =")
	}
	return word, err
}

func splitWord(argument string) (word []string, _ error) {
	for rest, more := argument, true; more; {
		var literal, name string
		literal, rest, more = strings.Cut(rest, "{")
		word = append(word, literal)
		closed := true
		if more {
			name, rest, closed = strings.Cut(rest, "}")
			word = append(word, name)
		}
		switch {
		case !closed || strings.Contains(literal, "}"):
			return nil, errors.New("its braces do not match")
		case name == Command:
			return nil, errors.New("{command} must be the last argument, and the whole of it")
		}
	}
	return word, nil
}

func isOption(argument string) bool { return strings.HasPrefix(argument, "-") }

// Placeholders returns the names that the template uses, other than command, in order.
func (t Template) Placeholders() []string {
	var names []string
	words := slices.Clone(t.words)
	for _, f := range t.fields {
		words = append(words, f.word)
	}
	for _, word := range words {
		for i := 1; i < len(word); i += 2 {
			names = append(names, word[i])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A ValueError is a placeholder's value that cannot be used.
type ValueError struct{ Placeholder, Problem string }

func (e *ValueError) Error() string { return "{" + e.Placeholder + "} " + e.Problem }

// Fill returns the arguments. One whose placeholder has several values is repeated for
// each. An option whose placeholder has none is left out; for any other argument that
// is an error, since those after it would change their meaning.
func (t Template) Fill(values map[string][]string) ([]string, error) {
	var arguments []string
	for _, word := range t.words {
		filled, err := fillWord(word, values)
		if err != nil {
			return nil, err
		}
		arguments = append(arguments, filled...)
	}
	return arguments, nil
}

func fillWord(word []string, values map[string][]string) ([]string, error) {
	filled := []string{word[0]}
	for i := 1; i < len(word); i += 2 {
		name := word[i]
		switch {
		case len(values[name]) == 0 && !isOption(word[0]):
			return nil, &ValueError{name, "has no value"}
		case len(values[name]) > 1 && len(filled) > 1:
			return nil, &ValueError{name, "is the second list in one argument"}
		}
		var longer []string
		for _, value := range values[name] {
			switch {
			case value == "" || strings.ContainsFunc(value, unicode.IsControl):
				return nil, &ValueError{name, "is empty or holds a control character"}
			case i == 1 && word[0] == "" && isOption(value):
				return nil, &ValueError{name, "starts with a hyphen, and would be read as an option"}
			}
			for _, start := range filled {
				longer = append(longer, start+value+word[i+1])
			}
		}
		filled = longer
	}
	return filled, nil
}
