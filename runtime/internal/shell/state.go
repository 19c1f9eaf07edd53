package shell

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Limits on state. Linux refuses to start a program with one variable over 128 KiB,
// or with some 2 MiB of them in all, which would break every later command.
const (
	maxVariable  = 100 << 10
	maxVariables = 512 << 10
	maxFunctions = 2 << 20
)

// State is what a session carries from one command to the next. It comes from the
// sandbox, so it is never evaluated anywhere else.
type State struct {
	Dir Bytes `json:"dir"`
	// Variables are those that differ from what the shell inherits, with their values
	// as bash quotes them.
	Variables map[string]Bytes `json:"variables,omitempty"`
	// Functions is the output of declare -f.
	Functions Bytes `json:"functions,omitempty"`
}

// unset marks an inherited variable that the session removed. No quoted value is empty.
const unset Bytes = ""

// Bytes is a string that survives JSON even if it is not UTF-8.
type Bytes string

// MarshalText implements [encoding.TextMarshaler].
func (b Bytes) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(b))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Bytes) UnmarshalText(text []byte) error {
	s, err := strconv.Unquote(`"` + string(text) + `"`)
	*b = Bytes(s)
	return err
}

// A Change is what one command did to its shell. It is applied to the session's
// latest state, so that commands which ran side by side keep each other's changes.
type Change struct {
	// Dir is where the command ended, and Moved whether it started elsewhere.
	Dir   string
	Moved bool

	variables map[string]Bytes
	inherited []string // variables that are back at their inherited value
	functions *Bytes
}

// change compares the state that a command was given with the one it reported.
func (s State) change(r report) *Change {
	change := &Change{Dir: r.dir, Moved: r.dir != r.startDir, variables: map[string]Bytes{}}
	before := maps.Clone(r.inherited)
	maps.Copy(before, s.Variables)
	for _, variables := range []map[string]Bytes{before, r.variables} {
		for name := range variables {
			switch value := r.variables[name]; value {
			case before[name]:
			case r.inherited[name]:
				change.inherited = append(change.inherited, name)
			default:
				change.variables[name] = value
			}
		}
	}
	if r.functions != s.Functions {
		change.functions = &r.functions
	}
	return change
}

// Empty reports whether the command left variables and functions as they were.
func (c *Change) Empty() bool {
	return len(c.variables) == 0 && len(c.inherited) == 0 && c.functions == nil
}

// Apply returns s with the changes to variables and functions. What is too large, or
// holds a secret, is left out with a notice.
func (c *Change) Apply(s State, holdsSecret func(string) bool) (_ State, notices []string) {
	s.Variables = maps.Collect(maps.All(s.Variables))
	for _, name := range c.inherited {
		delete(s.Variables, name)
	}
	total := 0
	for name, value := range s.Variables {
		if _, replaced := c.variables[name]; !replaced {
			total += len(name) + len(value)
		}
	}

	dropped := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.variables)) {
		value, reason := c.variables[name], ""
		size := len(name) + len(value)
		switch {
		case size > maxVariable:
			reason = fmt.Sprintf("larger than %d KiB", maxVariable>>10)
		case total+size > maxVariables:
			reason = fmt.Sprintf("the session's variables pass %d KiB", maxVariables>>10)
		case holdsSecret(name+"="+string(value)) || holdsSecret(unquoted(value)):
			reason = "the value holds a secret"
		default:
			s.Variables[name] = value
			total += size
			continue
		}
		delete(s.Variables, name)
		dropped[reason] = append(dropped[reason], name)
	}
	for _, reason := range slices.Sorted(maps.Keys(dropped)) {
		notices = append(notices,
			fmt.Sprintf("not kept for later commands (%s): %.200s", reason, strings.Join(dropped[reason], ", ")))
	}

	switch {
	case c.functions == nil:
	case len(*c.functions) > maxFunctions:
		notices = append(notices,
			fmt.Sprintf("changes to functions were not kept: together they pass %d MiB", maxFunctions>>20))
	case holdsSecret(string(*c.functions)):
		notices = append(notices, "changes to functions were not kept: one holds a secret")
	default:
		s.Functions = *c.functions
	}
	return s, notices
}

// unquoted undoes bash's escapes, far enough to recognise a secret.
func unquoted(value Bytes) string {
	var plain []byte
	for rest := string(value); rest != ""; {
		size := 1
		if rest[0] != '\\' || len(rest) == 1 {
			plain = append(plain, rest[0])
		} else if r, _, tail, err := strconv.UnquoteChar(rest, 0); err == nil {
			plain, size = append(plain, byte(r)), len(rest)-len(tail)
		} else {
			plain, size = append(plain, rest[1]), 2
		}
		rest = rest[size:]
	}
	return string(plain)
}
