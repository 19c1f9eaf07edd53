package approval

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// interpret examines the code given to a shell or another interpreter.
func (c *checker) interpret(name string, args []string) {
	switch strings.TrimRight(name, "0123456789.") { // python3.12 is python; "." is left empty
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh":
		c.shell(args)
	case "source", "":
		if file := parseLeading(args, "").operand(0); file != "" {
			c.evaluate(c.contents(file))
			c.forgetAll()
		}
	case "eval":
		c.evaluate(strings.Join(parseLeading(args, "").operands, " "))
	case "trap":
		c.stdin = unknown
		c.script(parseLeading(args, "").operand(0))
	case "alias":
		for _, arg := range args {
			if name, text, ok := strings.Cut(arg, "="); ok {
				c.defineAlias(name, text)
			}
		}
	case "python", "pypy":
		if line := parseLeading(args, "-c -m -W -X"); line.has("-c") || !line.has("-m") {
			c.checkUnparsedCode(line, "-c", withImports)
		}
	case "node", "nodejs", "bun":
		line := parseLeading(args, "-e -p -r --eval --print --require --import")
		c.checkUnparsedCode(line, "-e -p --eval --print", withImports)
	case "php":
		c.checkUnparsedCode(parseLeading(args, "-r -d -c"), "-r", withBrackets)
	case "perl", "ruby":
		line := parseLeading(args, "-e -E -I -M -r")
		if line.has("-i") {
			c.replace(line.operands...)
		}
		c.checkUnparsedCode(line, "-e -E", withoutMarks)
	}
}

func (c *checker) shell(args []string) {
	args = slices.Clone(args)
	for i, arg := range args {
		// Unlike getopt, a shell takes +e as well as -e, and finds the value
		// of -o in the next argument wherever the letter stands.
		if len(arg) > 1 && strings.IndexAny(arg, "+-") == 0 && syntax.ValidName(arg[1:]) {
			args[i] = "-" + arg[1:]
			if o := strings.IndexAny(arg, "oO"); o > 0 {
				args[i] = "-" + arg[1:o] + arg[o+1:] + "o"
			}
		}
	}
	line := parseLeading(args, "-o --rcfile --init-file")
	c.shells++
	c.shellID = c.shells
	switch {
	case line.has("--version --help"):
	case line.has("-c"):
		c.isolated(func() {
			c.setArguments(line.after(2))
			c.evaluate(line.operand(0))
		})
	default:
		file := line.operand(0)
		if line.has("-s") {
			file = "-"
		}
		text := c.contents(file)
		c.stdin = ""
		c.script(text)
	}
}

// contents returns the code that an interpreter gets from file. That of an
// ordinary file is not examined, and so is empty.
func (c *checker) contents(file string) string {
	switch {
	case file == "" || oneOf(file, "- /dev/stdin /dev/fd/0"):
		return c.input()
	case isStream(file):
		return streamed(file)
	}
	c.runFile(file)
	return ""
}
