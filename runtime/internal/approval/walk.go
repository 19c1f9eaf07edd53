package approval

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A checker walks one command and notes the rules that it matches.
type checker struct {
	home        string
	protected   []string
	pathsKnown  bool
	deny        []denyGlob
	jail        *Jail
	start       string // the directory that the command starts in
	onDisk      func(path string) bool
	inherited   func(name string) (Variable, bool)
	definitions string
	parser      *syntax.Parser

	found      [ruleCount]bool
	escapes    [ruleCount]bool // the rule matched something that no jail contains
	deniedBy   string          // the approvals.deny entry that matched
	sole       string          // the command's text, if it is a lone simple command
	losses     []Loss
	seenLosses map[string]bool
	lost       string // what one of the losses would take for good

	scope
	place    place
	previous *place
	dirStack []place
	entered  place // where the last cd leads if it succeeds

	variables map[string]Variable
	assigned  []string       // the names set in the branches that are open
	setIn     map[string]int // the shell that last set each
	functions map[string]*function
	aliases   map[string]string
	outputs   map[syntax.Node]string // of the substitutions

	fresh       map[string]origin
	made        map[string]bool // directories
	renames     []rename
	searches    []search
	ignores     ignoresState
	readSecret  bool // an earlier part prints credentials
	dotGlob     bool // globs may match hidden files
	substitutes bool // some word runs a command

	work, calls, lookups, shells int
}

// A scope is what a part of the command inherits from the part around it.
type scope struct {
	source   string // the script being walked
	stdin    string // the text on standard input; empty for a file
	depth    int
	rounds   int       // how often the loops around it are examined
	function *function // the one being defined
	calling  []string  // the functions and aliases being called
	shellID  int       // of the nested shell, if it is in one. That inherits only exported variables
	forked   bool      // in a pipeline or the background
	captured bool      // in a substitution
	bulk     bool      // run by find or xargs
	remote   bool      // on another machine or in a container
	guessing bool      // it may not be a command at all
}

func newChecker(p Policy) *checker {
	c := &checker{
		home: cmp.Or(absolute(p.Home), "/home/~"), pathsKnown: p.PathsKnown, jail: p.Jail,
		start: cmp.Or(absolute(p.Shell.Dir), unknown), onDisk: p.Shell.Exists, inherited: p.Shell.Variable,
		dotGlob: p.Shell.DotGlob, parser: syntax.NewParser(),

		seenLosses: map[string]bool{}, variables: map[string]Variable{}, functions: map[string]*function{},
		aliases: map[string]string{}, outputs: map[syntax.Node]string{}, fresh: map[string]origin{},
		made: map[string]bool{}, setIn: map[string]int{},
	}
	if p.Shell.Definitions != "" {
		c.definitions = "\n" + p.Shell.Definitions + "\n"
	}
	for _, dir := range p.Protected {
		if dir = absolute(dir); dir != "" {
			c.protected = append(c.protected, dir)
		}
	}
	c.deny = denyGlobs(p.Deny, c.home)
	c.rounds = 1
	if !p.Shell.NoInput {
		c.stdin = unknown
	}
	return c
}

func (c *checker) flag(r rule) {
	switch class := rules[r].class; {
	case c.guessing && class != classDangerous && r != ruleTooComplex:
		return
	case c.remote && class == classHardline:
		r = ruleRemoteHardline
	case r == ruleUnknownScript || r == ruleUnparsable:
		c.loseAnything()
		c.forgetAll()
	}
	c.found[r] = true
	c.escapes[r] = c.escapes[r] || c.remote
}

func (c *checker) flagIf(condition bool, r rule) {
	if condition {
		c.flag(r)
	}
}

// flagOutsideIf is for a command whose effect lies beyond a jail, though its rule's usually does not.
func (c *checker) flagOutsideIf(condition bool, r rule) {
	if condition {
		c.flag(r)
		c.escapes[r] = true
	}
}

// enter opens a nested scope, and returns the outer one to pass to leave.
func (c *checker) enter() scope {
	outer := c.scope
	c.depth++
	return outer
}

func (c *checker) leave(outer scope) { c.scope = outer }

func (c *checker) examine(command string) {
	if len(command) > maxBytes {
		c.flag(ruleTooComplex)
		return
	}
	c.flagIf(strings.ContainsFunc(command, isInvisible), ruleInvisible)
	c.denyText(command)

	statements := c.inline(command)
	if len(statements) != 1 || c.substitutes || c.found[ruleUnparsable] || c.found[ruleTooComplex] {
		return
	}
	if call, ok := statements[0].Cmd.(*syntax.CallExpr); ok && len(statements[0].Redirs) == 0 {
		c.sole = c.text(call, call)
	}
}

// isInvisible reports whether r can make a prompt show something other than
// what runs. Joiners are left out, because emoji and several scripts need them.
func isInvisible(r rune) bool {
	return r == '\x1b' || r == '\b' || r == '\u200b' || r == '\u2060' ||
		'\u202a' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069' || 0xe0000 <= r && r <= 0xe007f
}

// script examines text that a command hands to a shell, to run in another process or later.
func (c *checker) script(text string) { c.isolated(func() { c.evaluate(text) }) }

// evaluate examines text that the shell runs here and now.
func (c *checker) evaluate(text string) {
	defer c.leave(c.enter())
	switch {
	case strings.TrimSpace(text) == setupScript:
		c.forgetAll()
	case isUnknown(text):
		c.flag(ruleUnknownScript)
	default:
		c.inline(text)
	}
}

func (c *checker) inline(text string) (statements []*syntax.Stmt) {
	statements, c.source = c.parse(text)
	c.statements(statements)
	return statements
}

// statements examines a list, and returns what it prints.
func (c *checker) statements(list []*syntax.Stmt) (output string) {
	for i, s := range list {
		printed := unknown
		if s.Background {
			c.isolated(func() { c.statement(s) })
		} else {
			printed = c.statement(s)
		}
		if i > 0 {
			printed = obscure(output + printed)
		}
		output = printed
	}
	return output
}

// text returns the source from the start of one node to the end of another.
func (c *checker) text(first, last syntax.Node) string {
	end := min(int(last.End().Offset()), len(c.source))
	return c.source[min(int(first.Pos().Offset()), end):end]
}

// statement examines s and returns what it prints, as far as that is known.
func (c *checker) statement(s *syntax.Stmt) (output string) {
	defer c.leave(c.enter())
	c.addWork(1)
	if c.tooComplex() {
		return unknown
	}
	c.forked = c.forked || s.Background
	outputs := c.redirect(s.Redirs)

	switch command := s.Cmd.(type) {
	case nil:
	case *syntax.BinaryCmd:
		return c.chain(command)
	case *syntax.FuncDecl:
		c.define(command)
	case *syntax.CallExpr:
		args := c.simple(command)
		if len(args) > 0 && oneOf(programName(args[0]), "curl wget") {
			c.markFresh(downloaded, outputs)
		}
		if len(s.Redirs) > 0 && len(c.deny) > 0 {
			c.denySource(s, s)
		}
		return c.printed(args)
	case *syntax.DeclClause:
		c.declare(command)
	case *syntax.IfClause:
		c.choose(command)
	case *syntax.ForClause:
		c.forEach(command)
	case *syntax.WhileClause:
		c.loop(command, func() {
			c.statements(command.Cond)
			c.statements(command.Do)
		})
	default:
		c.walk(command)
	}
	return unknown
}

// simple examines a simple command, and returns its arguments.
func (c *checker) simple(call *syntax.CallExpr) (args []string) {
	for _, word := range call.Args {
		c.walk(word)
	}
	args = c.fields(call.Args...)
	mark := len(c.assigned)
	for _, a := range call.Assigns {
		c.walk(a)
		c.assign(a, len(args) > 0)
	}
	temporary := slices.Clone(c.assigned[mark:])
	c.run(args)
	if len(args) > 0 {
		c.forget(temporary...)
	}
	return args
}

func (c *checker) choose(clause *syntax.IfClause) {
	c.statements(clause.Cond)
	c.branch(func() { c.statements(clause.Then) })
	for clause = clause.Else; clause != nil; clause = clause.Else {
		c.branch(func() {
			c.statements(clause.Cond)
			c.statements(clause.Then)
		})
	}
}

// walk examines the statements and assignments anywhere under root.
func (c *checker) walk(root syntax.Node) {
	defer c.leave(c.enter())
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			c.depth--
			return true
		case *syntax.Stmt:
			c.statement(node)
			return false
		case *syntax.Subshell:
			c.subshell(node.Stmts, c.stdin)
			return false
		case *syntax.CmdSubst:
			c.substitute(node, node.Stmts)
			return false
		case *syntax.ProcSubst:
			c.substitute(node, node.Stmts)
			return false
		case *syntax.CaseItem:
			for _, pattern := range node.Patterns {
				c.walk(pattern)
			}
			c.branch(func() { c.statements(node.Stmts) })
			return false
		case *syntax.ArithmCmd, *syntax.ArithmExp, *syntax.LetClause, *syntax.CStyleLoop:
			text := c.text(node, node)
			c.addWork(len(text))
			c.forget(slices.Collect(identifiers(text))...)
		case *syntax.ExtGlob: // the parser does not look inside these
			c.flagIf(hasSubstitution(node.Pattern.Value), ruleUnparsable)
		case *syntax.ParamExp: // within double quotes, ${a:-'$(b)'} runs b
			if node.Exp != nil && node.Exp.Word != nil && oneOf(node.Exp.Op.String(), "- :- + :+ = := ? :?") {
				for _, part := range node.Exp.Word.Parts {
					quoted, ok := part.(*syntax.SglQuoted)
					c.flagIf(ok && hasSubstitution(quoted.Value), ruleUnparsable)
				}
			}
		case *syntax.Assign:
			if node.Name != nil {
				c.checkName(node.Name.Value)
			}
		}
		c.depth++
		c.addWork(1)
		return !c.tooComplex()
	})
}

func hasSubstitution(text string) bool {
	return strings.Contains(text, "$(") || strings.Contains(text, "`")
}

func (c *checker) subshell(statements []*syntax.Stmt, stdin string) (output string) {
	defer c.leave(c.enter())
	c.stdin = stdin
	c.isolated(func() { output = c.statements(statements) })
	return output
}

// substitute examines a substitution, and keeps its output for when the word is expanded.
func (c *checker) substitute(node syntax.Node, statements []*syntax.Stmt) {
	defer c.leave(c.enter())
	c.substitutes, c.captured = true, true
	c.outputs[node] = strings.TrimRight(c.subshell(statements, unknown), "\n")
}

// chain examines a pipeline, or a list joined by && and ||. These nest to the
// left, so it flattens them: length is not depth.
func (c *checker) chain(last *syntax.BinaryCmd) (output string) {
	isPipe := func(b *syntax.BinaryCmd) bool { return b.Op == syntax.Pipe || b.Op == syntax.PipeAll }
	var parts []*syntax.Stmt
	onlyAnd := true
	for link := last; ; {
		parts, onlyAnd = append(parts, link.Y), onlyAnd && link.Op == syntax.AndStmt
		next, ok := link.X.Cmd.(*syntax.BinaryCmd)
		if !ok || isPipe(next) != isPipe(last) || len(link.X.Redirs) > 0 {
			parts = append(parts, link.X)
			break
		}
		link = next
	}
	slices.Reverse(parts)
	if isPipe(last) {
		return c.pipeline(parts)
	}
	output = c.statement(parts[0])
	c.branch(func() {
		var stops []place // where a cd that fails ends the list
		for i, part := range parts[1:] {
			if !onlyAnd {
				c.branch(func() { c.statement(part) })
				continue
			}
			// Each runs only after all before it have succeeded.
			if isChangeDir(parts[i]) {
				stops, c.place = append(stops, c.place), c.entered
			}
			c.statement(part)
		}
		for _, stop := range stops {
			c.mayBeIn(stop)
		}
	})
	return obscure(output)
}

func isChangeDir(s *syntax.Stmt) bool {
	call, ok := s.Cmd.(*syntax.CallExpr)
	return ok && !s.Negated && len(call.Args) > 0 && oneOf(call.Args[0].Lit(), "cd pushd")
}

func (c *checker) pipeline(parts []*syntax.Stmt) (output string) {
	c.forked = true
	for _, part := range parts {
		c.isolated(func() { c.stdin = c.statement(part) })
	}
	if len(c.deny) > 0 {
		c.denySource(parts[0], parts[len(parts)-1])
	}
	return c.stdin
}

// denySource matches the deny rules against the source from first to last, within the limit on work.
func (c *checker) denySource(first, last *syntax.Stmt) {
	text := c.text(first, last)
	c.addWork(len(text))
	if !c.tooComplex() {
		c.denyText(text)
	}
}
