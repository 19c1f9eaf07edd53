package approval

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// redirect applies a statement's redirections, and returns the files written.
func (c *checker) redirect(redirects []*syntax.Redirect) (outputs []string) {
	for _, r := range redirects {
		c.walk(r)
		if r.Op == syntax.DplOut && r.Word.Lit() != "" && strings.Trim(r.Word.Lit(), "0123456789-") == "" {
			continue // 2>&1 names no file
		}
		input := ""
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			input = c.heredoc(r)
		case syntax.WordHdoc:
			input = c.joined(r.Word, quotingNone)
		case syntax.DplIn:
			input = unknown
		case syntax.RdrIn:
			for _, file := range c.fields(r.Word) {
				c.read(file)
				if isStream(file) || c.fresh[c.resolve(file)] {
					input = unknown
				}
			}
		default:
			for _, file := range c.fields(r.Word) {
				c.overwrite(file)
				outputs = append(outputs, file)
			}
			continue
		}
		if r.N == nil || r.N.Value == "0" {
			c.stdin = input
		}
	}
	return outputs
}

func (c *checker) heredoc(r *syntax.Redirect) string {
	delimiter, quoting := r.Word.Lit(), quotingHeredoc
	if delimiter == "" || strings.Contains(delimiter, `\`) {
		quoting = quotingLiteral
	}
	var body strings.Builder
	for line := range strings.Lines(c.joined(r.Hdoc, quoting)) {
		if r.Op == syntax.DashHdoc {
			line = strings.TrimLeft(line, "\t")
		}
		// Bash ends the text at a delimiter split by a line continuation; the parser reads on.
		c.flagIf(quoting == quotingHeredoc && line == delimiter+"\n", ruleUnparsable)
		body.WriteString(line)
	}
	return body.String()
}

// input returns the text on standard input. Many commands can share it, so
// each pays for reading it.
func (c *checker) input() string {
	c.addWork(len(c.stdin))
	if c.tooComplex() {
		return ""
	}
	return c.stdin
}

// printed returns what a simple command writes into a pipe.
func (c *checker) printed(args []string) string {
	if len(args) == 0 || !c.forked {
		return unknown
	}
	name, args := programName(args[0]), args[1:]
	switch {
	case name == "cat" && len(args) == 0 && c.stdin != "":
		return c.stdin
	case name == "echo":
		for len(args) > 0 && oneOf(args[0], "-n -e -E -ne -en") {
			args = args[1:]
		}
		text := strings.Join(args, " ")
		if strings.Contains(text, `\`) { // shells disagree about what echo does with these
			return unknown + "\n" + unescape(text)
		}
		return text
	case name == "printf" && len(args) > 0:
		if args[0] == `%s\n` {
			return strings.Join(args[1:], "\n")
		}
		if len(args) == 1 && !strings.Contains(args[0], "%") {
			return unescape(args[0])
		}
	}
	return unknown
}

// isStream reports whether reading file yields another command's output or the
// network's.
func isStream(file string) bool {
	return file != "/dev/null" && (strings.HasPrefix(file, "/dev/") || strings.HasPrefix(file, "/proc/"))
}
