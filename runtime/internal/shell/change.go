package shell

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Change is what one command did to its shell. It is applied to the session's
// latest state, so that commands which ran side by side keep each other's changes.
type Change struct {
	// Dir is where the command ended, and Moved whether it started elsewhere.
	Dir   string
	Moved bool

	exported, unexported, options delta
	functions                     *Bytes
}

// change compares the state that a command was given with the one it reported.
func (s State) change(r report) *Change {
	change := &Change{
		Dir:        r.dir,
		Moved:      r.dir != r.startDir,
		exported:   compare(r.inherited.exported, s.Variables, r.final.exported),
		unexported: compare(r.inherited.unexported, s.Unexported, r.final.unexported),
		options:    compare(r.inherited.options, s.Options, r.final.options),
	}
	if r.functions != s.Functions {
		change.functions = &r.functions
	}
	return change
}

// Empty reports whether the command left all but the directory as it was.
func (c *Change) Empty() bool {
	return c.exported.empty() && c.unexported.empty() && c.options.empty() && c.functions == nil
}

// Apply returns s with all changes but the directory's. What is too large, or holds a secret, is
// left out with a notice.
func (c *Change) Apply(s State, holdsSecret func(string) bool) (_ State, notices []string) {
	quotesSecret := func(text Bytes) bool { return holdsSecret(string(text)) || holdsSecret(unquoted(text)) }
	dropped := map[string][]string{}
	keep := func(variables map[string]Bytes, d delta, limit int) map[string]Bytes {
		variables = d.apply(variables)
		drop := func(name, reason string) {
			delete(variables, name)
			dropped[reason] = append(dropped[reason], name)
		}
		for name, value := range d.set {
			if value == tooLarge || len(name)+len(value) > maxVariable {
				drop(name, fmt.Sprintf("larger than %d KiB", maxVariable>>10))
			} else if quotesSecret(Bytes(name) + "=" + value) {
				drop(name, "the value holds a secret")
			}
		}
		for _, name := range beyondLimit(variables, d.set, limit) {
			drop(name, fmt.Sprintf("the session's variables pass %d KiB", limit>>10))
		}
		return variables
	}
	s.Variables = keep(s.Variables, c.exported, maxVariables)
	s.Unexported = keep(s.Unexported, c.unexported, maxUnexported)
	s.Options = keep(s.Options, c.options, maxUnexported)
	for _, reason := range slices.Sorted(maps.Keys(dropped)) {
		names := strings.Join(slices.Sorted(slices.Values(dropped[reason])), ", ")
		notices = append(notices, fmt.Sprintf("not kept for later commands (%s): %.200s", reason, names))
	}

	const notKept = "changes to aliases and functions were not kept: "
	switch {
	case c.functions == nil:
	case len(*c.functions) > maxFunctions:
		notices = append(notices, fmt.Sprintf(notKept+"together they pass %d MiB", maxFunctions>>20))
	case quotesSecret(*c.functions):
		notices = append(notices, notKept+"one holds a secret")
	default:
		s.Functions = *c.functions
	}
	return s, notices
}

// beyondLimit names the variables that must go for the rest to fit. Earlier commands' large ones go first,
// and then the largest, so that leftovers crowd out neither a fresh one nor a small one that matters.
func beyondLimit(variables, fresh map[string]Bytes, limit int) []string {
	const large = 4 << 10
	size := func(name string) int { return len(name) + len(variables[name]) }
	rank := func(name string) int {
		if _, isFresh := fresh[name]; !isFresh && size(name) > large {
			return size(name) + maxVariable
		}
		return size(name)
	}
	names := slices.Sorted(maps.Keys(variables))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	for i, name := range names {
		if limit -= size(name); limit < 0 {
			return names[i:]
		}
	}
	return nil
}

// A delta is what a command did to one kind of named values.
type delta struct {
	set       map[string]Bytes
	inherited []string // those that are back at their inherited value
}

// compare takes what a shell inherited, what the session put over that, and what the shell ended with.
func compare(inherited, given, final map[string]Bytes) delta {
	d := delta{set: map[string]Bytes{}}
	before := maps.Collect(maps.All(inherited))
	maps.Copy(before, given)
	for _, names := range []map[string]Bytes{before, final} {
		for name := range names {
			switch value := final[name]; value {
			case before[name]:
			case inherited[name]:
				d.inherited = append(d.inherited, name)
			default:
				d.set[name] = value
			}
		}
	}
	return d
}

func (d delta) empty() bool { return len(d.set) == 0 && len(d.inherited) == 0 }

// apply leaves its argument as it is.
func (d delta) apply(to map[string]Bytes) map[string]Bytes {
	if d.empty() {
		return maps.Clone(to)
	}
	to = maps.Collect(maps.All(to))
	for _, name := range d.inherited {
		delete(to, name)
	}
	maps.Copy(to, d.set)
	return to
}

// unquoted undoes bash's escapes, far enough to recognise a secret.
func unquoted(value Bytes) string {
	var plain []byte
	for rest := strings.ReplaceAll(string(value), `'\''`, "'"); rest != ""; {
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
