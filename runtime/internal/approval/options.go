package approval

import (
	"slices"
	"strings"
)

// oneOf reports whether word is in a space-separated list. Lists are strings so
// that they cost nothing at start-up.
func oneOf(word, list string) bool {
	if !strings.Contains(list, word) { // the usual answer, found sooner
		return false
	}
	for list != "" {
		var entry string
		if entry, list, _ = strings.Cut(list, " "); entry == word {
			return true
		}
	}
	return false
}

type option struct{ name, value string }

// A commandLine is a program's arguments, read as getopt would.
type commandLine struct {
	options  []option
	operands []string
}

// parseLine reads options anywhere before "--". Those listed in valued take a value.
func parseLine(args []string, valued string) commandLine {
	var line commandLine
	for len(args) > 0 {
		var ended bool
		if args, ended = line.takeOptions(args, valued); ended || len(args) == 0 {
			break
		}
		line.operands, args = append(line.operands, args[0]), args[1:]
	}
	line.operands = append(line.operands, args...)
	return line
}

// parseLeading reads options up to the first operand, as programs that run
// another one do.
func parseLeading(args []string, valued string) commandLine {
	var line commandLine
	line.operands, _ = line.takeOptions(args, valued)
	return line
}

func (l *commandLine) takeOptions(args []string, valued string) (rest []string, ended bool) {
	add := func(name, value string, attached bool) {
		if !attached && oneOf(name, valued) && len(args) > 0 {
			value, args = args[0], args[1:]
		}
		l.options = append(l.options, option{name, value})
	}
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			return args, true
		case arg[1] == '-':
			add(strings.Cut(arg, "="))
		default:
			for i := 1; i < len(arg); i++ {
				name := "-" + arg[i:i+1]
				if i+1 < len(arg) && oneOf(name, valued) {
					add(name, arg[i+1:], true)
					break
				}
				add(name, "", false)
			}
		}
	}
	return args, false
}

// has reports whether one of the named options is given, in full or abbreviated.
func (l commandLine) has(names string) bool {
	return slices.ContainsFunc(l.options, func(o option) bool {
		return oneOf(o.name, names) || len(o.name) > 2 && strings.Contains(names, o.name)
	})
}

func (l commandLine) values(names string) []string {
	var values []string
	for _, o := range l.options {
		if oneOf(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}

// operand returns the operand at index i, or "".
func (l commandLine) operand(i int) string {
	if i < len(l.operands) {
		return l.operands[i]
	}
	return ""
}

// after returns the operands that follow the first n.
func (l commandLine) after(n int) []string { return l.operands[min(n, len(l.operands)):] }
