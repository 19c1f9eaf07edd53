package shell

import (
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/shellword"
)

// restore returns the script that gives a fresh shell the state. Each part is behind an eval of
// its own, so that damaged state cannot stop what follows.
func (s State) restore() string {
	var b strings.Builder
	eval := func(text string) {
		if text != "" {
			b.WriteString("builtin eval " + shellword.Quote(text) + " >/dev/null 2>&1\n")
		}
	}
	// Removals come first, since a variable that export or export -n moved is removed from its old kind.
	eval(removals(s.Variables) + removals(s.Unexported) +
		statements(s.Variables, exportStatement) + statements(s.Unexported, declareStatement))
	if s.Functions != "" {
		// A function that uses extglob would otherwise end the parse.
		b.WriteString("builtin shopt -q extglob && __hermbox_extglob=-s || __hermbox_extglob=-u\n")
		b.WriteString("builtin shopt -s extglob\n")
		eval(string(s.Functions))
		b.WriteString(`builtin shopt "$__hermbox_extglob" extglob` + "\n")
	}
	eval(statements(s.Options, optionStatement))
	return b.String()
}

// statements returns a builtin's call for each value, unless that is empty.
func statements(values map[string]Bytes, statement func(name string, value Bytes) string) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if text := statement(name, values[name]); text != "" {
			b.WriteString("builtin " + text + "\n")
		}
	}
	return b.String()
}

func removals(variables map[string]Bytes) string {
	return statements(variables, func(name string, value Bytes) string {
		if value != unset {
			return ""
		}
		return "unset -v " + name
	})
}

func exportStatement(name string, value Bytes) string {
	if value == unset {
		return ""
	}
	return "export " + name + "=" + string(value)
}

func declareStatement(name string, declaration Bytes) string {
	if declaration == unset {
		return ""
	}
	flags, value, hasValue := strings.Cut(string(declaration), " ")
	if !hasValue {
		return "declare " + flags + " " + name
	}
	if strings.HasPrefix(value, "(") {
		value = shellword.Quote(value) // after "builtin", bash parses no bare list
	}
	return "declare " + flags + " " + name + "=" + value
}

func optionStatement(name string, value Bytes) string {
	switch {
	case name == umaskOption:
		return "umask " + string(value)
	case value == unset:
		return "shopt -u " + name
	}
	return "shopt -s " + name
}
