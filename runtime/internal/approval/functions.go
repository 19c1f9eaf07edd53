package approval

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/hermbox/hermbox/internal/shellword"
)

const (
	// maxCalls bounds the calls of functions and aliases that are followed.
	maxCalls = 256
	// maxFunction bounds the text of a function that is examined at each call.
	maxFunction = 16 << 10
)

type function struct {
	name   string
	body   *syntax.Stmt
	source string // the script that body is in
	calls  int    // to itself, with no arguments
	forks  bool   // one of them in a new process
}

// define examines a function where it is defined, because a later command of
// the session can call it by a harmless name.
func (c *checker) define(declaration *syntax.FuncDecl) {
	if declaration.Name == nil {
		c.flag(ruleUnparsable)
		return
	}
	f := &function{name: declaration.Name.Value, body: declaration.Body, source: c.source}
	c.function, c.forked = f, false

	// It may be called when the variables have other values.
	variables, inherited := c.variables, c.inherited
	c.variables, c.inherited = map[string]Variable{}, nil
	c.subshell([]*syntax.Stmt{f.body}, unknown)
	c.variables, c.inherited = variables, inherited

	c.flagIf(f.calls > 1 && f.forks, ruleForkBomb)
	c.functions[f.name] = f
}

// defineAlias examines an alias as a function that passes its arguments on.
func (c *checker) defineAlias(name, text string) {
	defer c.leave(c.enter())
	c.function, c.stdin = &function{}, unknown
	c.script(text)
	if len(c.deny) > 0 {
		c.script(text + " " + unknown)
	}
	c.aliases[name] = text
}

// call examines the alias or the function that name stands for, with the arguments that it is given.
func (c *checker) call(name string, args []string) {
	if c.function != nil || c.remote || slices.Contains(c.calling, name) {
		return
	}
	defer c.leave(c.enter())
	c.calling = append(slices.Clip(c.calling), name)
	alias, isAlias := c.alias(name)
	f := c.functions[name]
	if !isAlias && f == nil {
		c.callInherited(name, args)
		return
	}
	c.calls++
	switch {
	case c.calls > maxCalls, c.work > maxWork/2, f != nil && f.body.End().Offset()-f.body.Pos().Offset() > maxFunction:
		c.loseAnything()
		c.forgetAll()
	case isAlias:
		for _, arg := range args {
			alias += " " + shellword.Quote(arg)
		}
		c.inline(alias)
	default:
		c.runFunction(f, args)
	}
}

func (c *checker) runFunction(f *function, args []string) {
	c.source = f.source
	c.branch(func() {
		c.setArguments(args)
		c.statement(f.body)
	})
}

// alias looks among the command's own aliases, and then among the session's.
func (c *checker) alias(name string) (string, bool) {
	if text, ok := c.aliases[name]; ok {
		return text, true
	}
	quoted, ok := c.definition("alias "+name+"='", "'\n")
	return strings.ReplaceAll(quoted, `'\''`, "'"), ok
}

// definition returns the text of the session's definitions from a line that begins with start up to end.
func (c *checker) definition(start, end string) (string, bool) {
	if c.definitions == "" || c.lookups > maxCalls {
		return "", false
	}
	c.lookups++
	_, rest, found := strings.Cut(c.definitions, "\n"+start)
	text, _, ended := strings.Cut(rest, end)
	return text, found && ended && len(text) <= maxFunction
}

// callInherited examines a function of the session's. Either that was judged when it was defined, or it
// comes from a tool's script, so all that counts now is the files that it is sure to name.
func (c *checker) callInherited(name string, args []string) {
	if c.jail == nil {
		return
	}
	text, ok := c.definition(name+" () \n", "\n}\n")
	if !ok {
		return
	}
	found, escapes, work, deny, mark := c.found, c.escapes, c.work, c.deny, len(c.losses)
	c.deny = nil
	if body, source := c.parse(text + "\n}"); len(body) == 1 {
		c.runFunction(&function{body: body[0], source: source}, args)
	}
	sure := slices.DeleteFunc(c.losses[mark:], func(loss Loss) bool { return loss.Path == "/" })
	c.found, c.escapes, c.work, c.deny, c.losses = found, escapes, work+len(text), deny, c.losses[:mark+len(sure)]
	clear(c.seenLosses)
}
