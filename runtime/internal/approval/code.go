package approval

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

// Names in Python, JavaScript, Perl, Ruby and PHP.
const (
	// riskyNames delete files, start programs or evaluate text, whatever they belong to.
	riskyNames = "rmtree removedirs unlink unlinkSync rmdir rmdirSync rmSync rm_r rm_rf rm_f remove_tree chmod " +
		"chown killpg popen subprocess child_process execSync spawnSync execv execvp execl execlp shell_exec " +
		"passthru proc_open qx __import__"
	// sharedNames do so only as functions of riskyModules or of the language. Lists have a remove too.
	sharedNames  = "remove rm truncate kill system spawn exec eval"
	riskyModules = "os posix pty shutil builtins __builtins__ fs promises process globalThis global window " +
		"Bun Deno Kernel Process File FileUtils IO CORE POSIX"

	deletingNames = "rmtree removedirs unlink unlinkSync rmSync rm_r rm_rf rm_f remove_tree remove rm truncate"
	startingNames = "popen subprocess child_process execSync spawnSync shell_exec passthru proc_open system spawn exec"
)

// A language says how its own functions are called.
type language int

const (
	withImports  language = iota // Python and JavaScript: but for exec and eval, from a module
	withBrackets                 // PHP: name(...)
	withoutMarks                 // Perl and Ruby: the bare name will do
)

// checkUnparsedCode examines code in a language that is not parsed here, by its words.
func (c *checker) checkUnparsedCode(line commandLine, codeOptions string, lang language) {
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
		if strings.HasPrefix(strings.TrimSpace(text), unknown) {
			c.flag(ruleUnknownScript)
		}
		for literal := range strings.FieldsFuncSeq(text, isQuote) {
			c.flagIf(c.isProtected(c.resolve(literal)), rulePolicy)
		}
		calls := riskyCalls(text, lang)
		c.flagIf(len(calls) > 0, ruleInlineCode)
		if c.jail != nil {
			c.followWrites(text)
		}
		if len(calls) > 0 && c.jail != nil {
			c.followCalls(calls, append(literals(text), line.operands...))
		}
	}
}

func isQuote(r rune) bool { return r == '"' || r == '\'' || r == '`' }

func isLetter(r rune) bool { return r == '_' || unicode.IsLetter(r) }

func identifiers(code string) iter.Seq[string] {
	return strings.FieldsFuncSeq(code, func(r rune) bool { return !isLetter(r) })
}

// A mention is a name in code, with the text on both sides of it.
type mention struct{ before, name, after string }

func mentions(code string) iter.Seq[mention] {
	return func(yield func(mention) bool) {
		end := 0
		for name := range identifiers(code) {
			start := end + strings.Index(code[end:], name)
			end = start + len(name)
			if !yield(mention{code[:start], name, code[end:]}) {
				return
			}
		}
	}
}

// riskyCalls finds the risky names in code. It looks inside strings too, since some hold code.
func riskyCalls(code string, lang language) (calls []mention) {
	modules := moduleNames(code)
	previous, importing := "", false
	for m := range mentions(code) {
		gap := m.before[len(strings.TrimRightFunc(m.before, func(r rune) bool { return !isLetter(r) })):]
		importing = m.name == "import" || importing && !strings.ContainsAny(gap, ";\n")
		if oneOf(m.name, riskyNames) || oneOf(m.name, sharedNames) && isRisky(m, gap, previous, modules, lang) ||
			importing && len(modules) > 0 && oneOf(m.name, sharedNames) && !strings.HasSuffix(gap, ".") {
			calls = append(calls, m)
		}
		previous = m.name
	}
	return calls
}

// isRisky judges a shared name. gap is the text between it and the previous name.
func isRisky(m mention, gap, previous string, modules map[string]bool, lang language) bool {
	selectors := []string{"->", "::", `["`, `['`}
	if lang == withImports || lang == withoutMarks && strings.HasSuffix(gap, ".") {
		selectors = append(selectors, "?.", ".") // elsewhere a dot joins strings
	}
	gap = strings.TrimRight(gap, " \t")
	called := strings.HasPrefix(strings.TrimLeft(m.after, " \t"), "(")
	for _, selector := range selectors {
		if receiver, ok := strings.CutSuffix(gap, selector); ok {
			// Either the module, or a call that names it: require("fs").rm
			return modules[previous] && strings.Trim(receiver, "\"') \t\n") == ""
		}
	}
	switch {
	case oneOf(previous, "def function sub") && gap == "", strings.HasSuffix(gap, "$"):
		return false
	case lang == withoutMarks:
		return !strings.HasSuffix(gap, `"`) && !strings.HasSuffix(gap, "'") && !strings.HasSuffix(gap, "/")
	case lang == withBrackets || oneOf(m.name, "exec eval"):
		return called
	}
	return called && len(modules) > 0
}

// moduleNames returns the risky modules that code mentions, and the other names that it gives them.
func moduleNames(code string) map[string]bool {
	modules := map[string]bool{}
	var last [3]string // the names before this one, nearest first
	for m := range mentions(code) {
		switch {
		case last[0] == "as" && modules[last[1]]: // import os as o
			modules[m.name] = true
		case !oneOf(m.name, riskyModules):
		case oneOf(last[0], "require from import import_module"): // f = require("fs"); import f from "fs"
			modules[m.name], modules[last[1]] = true, true
		case last[0] == "node": // "node:fs"
			modules[m.name], modules[last[2]] = true, true
		default:
			modules[m.name] = true
			if strings.HasSuffix(strings.TrimRight(m.before, " "), "=") && !strings.HasPrefix(m.after, ".") {
				modules[last[0]] = true // o = os
			}
		}
		last = [3]string{m.name, last[0], last[1]}
	}
	delete(modules, "")
	return modules
}

// literals returns the text between each pair of quotes on a line.
func literals(code string) (found []string) {
	for line := range strings.Lines(code) {
		for {
			start := strings.IndexFunc(line, isQuote)
			if start < 0 {
				break
			}
			literal, rest, closed := strings.Cut(line[start+1:], line[start:start+1])
			if line = rest; !closed {
				break
			}
			found = append(found, literal)
		}
	}
	return found
}

// followCalls notes what risky calls may do. named is all that the code spells out, which stands in for an
// argument that is worked out.
func (c *checker) followCalls(calls []mention, named []string) {
	loss := Loss{Kind: LoseTree, Dangerous: true}
	var deletesAny, starts bool
	for _, call := range calls {
		starts = starts || oneOf(call.name, startingNames)
		c.flagOutsideIf(c.sharesProcesses() && oneOf(call.name, "kill killpg chmod chown"), ruleInlineCode)
		if !oneOf(call.name, deletingNames) {
			continue
		}
		if file, ok := soleLiteral(call.after); ok {
			c.lose(loss, file)
		} else {
			deletesAny = true
		}
	}
	if deletesAny {
		c.lose(loss, slices.DeleteFunc(slices.Clone(named), func(s string) bool { return s == "/" })...)
	}
	if !starts {
		return
	}
	// A command is one string, or a list of them. Which strings are commands is a guess, so nothing is refused.
	defer c.leave(c.enter())
	c.guessing, c.stdin = true, ""
	for i, literal := range named {
		if strings.Contains(literal, " ") {
			c.script(literal)
		} else if literal != "" {
			c.run(named[i:min(i+8, len(named))])
		}
	}
}

// soleLiteral returns the first argument of a call, if that is a plain string.
func soleLiteral(after string) (string, bool) {
	after = strings.TrimLeft(after, "( ")
	if after == "" || !isQuote(rune(after[0])) {
		return "", false
	}
	literal, rest, closed := strings.Cut(after[1:min(len(after), maxValue)], after[:1])
	rest = strings.TrimLeft(rest, " ")
	return literal, closed && (rest == "" || strings.IndexAny(rest, ",);\n") == 0) && !strings.Contains(literal, "{")
}
