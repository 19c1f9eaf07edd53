package approval

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A checker walks one command and notes the rules that it matches.
type checker struct {
	home       string
	protected  []string
	pathsKnown bool
	deny       []denyGlob
	parser     *syntax.Parser

	found    [ruleCount]bool
	deniedBy string // the approvals.deny entry that matched
	sole     string // the command's text, if it is a lone simple command

	scope
	dir         string          // where the last cd went, if known
	fresh       map[string]bool // files downloaded or made executable so far
	readSecret  bool            // an earlier part prints credentials
	substitutes bool            // some word runs a command
	work        int
}

// A scope is what a part of the command inherits from the part around it.
type scope struct {
	source   string // the script being walked
	stdin    string // the text on standard input; empty for a file
	depth    int
	function *function // the one being defined
	forked   bool      // in a pipeline or the background
	bulk     bool      // run by find or xargs
	remote   bool      // on another machine or in a container
}

type function struct {
	name  string
	calls int  // to itself, with no arguments
	forks bool // one of them in a new process
}

func newChecker(p Policy) *checker {
	c := &checker{home: absolute(p.Home), pathsKnown: p.PathsKnown, parser: syntax.NewParser()}
	if c.home == "" {
		c.home = "/home/~"
	}
	for _, dir := range p.Protected {
		if dir = absolute(dir); dir != "" {
			c.protected = append(c.protected, dir)
		}
	}
	c.deny = denyGlobs(p.Deny, c.home)
	c.stdin = unknown // the caller may supply any
	return c
}

func (c *checker) flag(r rule) {
	if c.remote && rules[r].class == classHardline {
		r = ruleRemoteHardline
	}
	c.found[r] = true
}

func (c *checker) flagIf(condition bool, r rule) {
	if condition {
		c.flag(r)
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

// script examines text that a command hands to a shell.
func (c *checker) script(text string) {
	if strings.TrimSpace(text) == unknown {
		c.flag(ruleUnknownScript)
		return
	}
	defer c.leave(c.enter())
	dir := c.dir
	c.inline(text)
	c.dir = dir
}

func (c *checker) inline(text string) (statements []*syntax.Stmt) {
	statements, c.source = c.parse(text)
	for _, s := range statements {
		c.statement(s)
	}
	return statements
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
		c.chain(command)
	case *syntax.FuncDecl:
		c.define(command)
	case *syntax.CallExpr:
		c.walk(command)
		args := c.fields(command.Args...)
		c.run(args)
		if len(args) > 0 && oneOf(programName(args[0]), "curl wget") {
			c.markFresh(outputs)
		}
		if len(s.Redirs) > 0 && len(c.deny) > 0 {
			c.denySource(s, s)
		}
		return c.printed(args)
	default:
		c.walk(command)
	}
	return unknown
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
			c.substitutes = true
			c.subshell(node.Stmts, unknown)
			return false
		case *syntax.ProcSubst:
			c.substitutes = true
			c.subshell(node.Stmts, unknown)
			return false
		case *syntax.ExtGlob: // the parser does not look inside these
			c.flagIf(hasSubstitution(node.Pattern.Value), ruleUnparsable)
		case *syntax.ParamExp: // within double quotes, ${a:-'$(b)'} runs b
			if node.Exp != nil && node.Exp.Word != nil && oneOf(node.Exp.Op.String(), "- :- + :+ = := ? :?") {
				for _, part := range node.Exp.Word.Parts {
					quoted, ok := part.(*syntax.SglQuoted)
					c.flagIf(ok && hasSubstitution(quoted.Value), ruleUnparsable)
				}
			}
		case *syntax.DeclClause:
			c.declare(node)
		case *syntax.Assign:
			if node.Name != nil {
				c.assign(node.Name.Value)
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

func (c *checker) subshell(statements []*syntax.Stmt, stdin string) {
	defer c.leave(c.enter())
	dir := c.dir
	c.stdin = stdin
	for _, s := range statements {
		c.statement(s)
	}
	c.dir = dir
}

// chain examines a pipeline, or a list joined by && and ||. These nest to the
// left, so it flattens them: length is not depth.
func (c *checker) chain(last *syntax.BinaryCmd) {
	isPipe := func(b *syntax.BinaryCmd) bool { return b.Op == syntax.Pipe || b.Op == syntax.PipeAll }
	var parts []*syntax.Stmt
	for link := last; ; {
		parts = append(parts, link.Y)
		next, ok := link.X.Cmd.(*syntax.BinaryCmd)
		if !ok || isPipe(next) != isPipe(last) || len(link.X.Redirs) > 0 {
			parts = append(parts, link.X)
			break
		}
		link = next
	}
	for _, part := range slices.Backward(parts) {
		c.forked = c.forked || isPipe(last)
		if output := c.statement(part); isPipe(last) {
			c.stdin = output
		}
	}
	if isPipe(last) && len(c.deny) > 0 {
		c.addWork(0)
		if !c.tooComplex() {
			c.denySource(last.X, last.Y)
		}
	}
}

// denySource matches the deny rules against the source from first to last, within the limit on work.
func (c *checker) denySource(first, last *syntax.Stmt) {
	text := c.text(first, last)
	c.addWork(len(text))
	if !c.tooComplex() {
		c.denyText(text)
	}
}

// define examines a function where it is defined, because a later command of
// the session can call it by a harmless name.
func (c *checker) define(declaration *syntax.FuncDecl) {
	if declaration.Name == nil {
		c.flag(ruleUnparsable)
		return
	}
	f := &function{name: declaration.Name.Value}
	c.function, c.forked = f, false
	c.subshell([]*syntax.Stmt{declaration.Body}, unknown)
	c.flagIf(f.calls > 1 && f.forks, ruleForkBomb)
}

// declare matches export and its relatives, which the parser keeps apart from
// other simple commands, against the deny rules.
func (c *checker) declare(clause *syntax.DeclClause) {
	var args []string
	for _, arg := range clause.Args {
		text := ""
		if arg.Name != nil {
			text = arg.Name.Value
		}
		if !arg.Naked {
			text += "="
		}
		args = append(args, text+c.joined(arg.Value, quotingNone))
	}
	c.denyCommand(clause.Variant.Value, args)
}

func (c *checker) assign(name string) {
	c.flagIf(oneOf(name, "DOCKER_HOST DOCKER_CONTEXT CONTAINER_HOST"), ruleContainer)
	c.flagIf(oneOf(name, "HERMES_HOME HERMES_MANAGED_DIR"), rulePolicy)
}
