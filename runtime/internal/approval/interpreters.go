package approval

import (
	"iter"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// interpret examines the code given to a shell or another interpreter.
func (c *checker) interpret(name string, args []string) {
	switch strings.TrimRight(name, "0123456789.") { // python3.12 is python; "." is left empty
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh":
		c.shell(args)
	case "source", "":
		if file := parseLeading(args, "").operand(0); file != "" {
			c.script(c.contents(file))
		}
	case "eval":
		c.script(strings.Join(parseLeading(args, "").operands, " "))
	case "trap":
		c.stdin = unknown
		c.script(parseLeading(args, "").operand(0))
	case "alias":
		c.stdin = unknown
		for _, arg := range args {
			_, text, _ := strings.Cut(arg, "=")
			c.script(text)
		}
	case "python", "pypy":
		if line := parseLeading(args, "-c -m -W -X"); line.has("-c") || !line.has("-m") {
			c.checkUnparsedCode(line, "-c")
		}
	case "node", "nodejs", "bun":
		c.checkUnparsedCode(parseLeading(args, "-e -p -r --eval --print --require --import"), "-e -p --eval --print")
	case "php":
		c.checkUnparsedCode(parseLeading(args, "-r -d -c"), "-r")
	case "perl", "ruby":
		line := parseLeading(args, "-e -E -I -M -r")
		if line.has("-i") {
			c.change(line.operands...)
		}
		c.checkUnparsedCode(line, "-e -E")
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
	switch {
	case line.has("--version --help"):
	case line.has("-c"):
		c.script(line.operand(0))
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
		return unknown
	}
	c.flagIf(c.fresh[c.resolve(file)], ruleNewProgram)
	return ""
}

// riskyIdentifiers delete files, start programs or evaluate text in Python,
// JavaScript, Perl, Ruby or PHP.
const riskyIdentifiers = "rmtree remove removedirs unlink unlinkSync rmdir rmdirSync rm rmSync rm_r rm_rf " +
	"remove_tree truncate chmod chown kill killpg system popen subprocess child_process spawn exec execv " +
	"execvp execl execlp shell_exec passthru proc_open qx eval __import__"

// checkUnparsedCode examines code in a language that is not parsed here, by its words.
func (c *checker) checkUnparsedCode(line commandLine, codeOptions string) {
	code := line.values(codeOptions)
	if len(code) == 0 {
		if len(line.operands) == 0 && line.has("-V -v -h --version --help --test") {
			return
		}
		code = []string{c.contents(line.operand(0))}
	} else if oneOf(code[0], "e -e") { // node -pe CODE
		code = line.operands
	}
	for _, text := range code {
		c.flagIf(strings.HasPrefix(strings.TrimSpace(text), unknown), ruleUnknownScript)
		for word := range identifiers(text) {
			c.flagIf(oneOf(word, riskyIdentifiers), ruleInlineCode)
		}
		for literal := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '"' || r == '\'' }) {
			c.flagIf(c.isProtected(c.resolve(literal)), rulePolicy)
		}
	}
}

func identifiers(code string) iter.Seq[string] {
	return strings.FieldsFuncSeq(code, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) })
}
