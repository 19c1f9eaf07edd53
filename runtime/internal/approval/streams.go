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
				if isStream(file) || c.fresh[c.resolve(file)] != 0 {
					input = streamed(file)
				}
			}
		default:
			for _, file := range c.fields(r.Word) {
				c.write(r.Op == syntax.AppOut || r.Op == syntax.AppAll || r.Op == syntax.RdrInOut, file)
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

// isStream reports whether reading file yields another command's output or the
// network's.
func isStream(file string) bool {
	return file != "/dev/null" && (strings.HasPrefix(file, "/dev/") || strings.HasPrefix(file, "/proc/"))
}

// streamed returns what is known of the text that comes from a stream.
func streamed(file string) string {
	if output := strings.TrimPrefix(file, "/dev/fd/"); isUnknown(output) {
		return output
	}
	return unknown
}
