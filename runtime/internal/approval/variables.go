package approval

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Variable is one that a command starts with.
type Variable struct {
	Value    string
	Exported bool
}

const (
	// maxRounds bounds how often the body of a loop, with those around it, is examined.
	maxRounds = 32
	// maxValue bounds a value that is followed.
	maxValue = 4096
)

// variable returns a variable's value, or unknown. One that is not set may have been by a script.
func (c *checker) variable(name string) string {
	v, ok := c.lookUp(name)
	if !ok || c.remote || c.shellID != 0 && !v.Exported && c.setIn[name] != c.shellID {
		return unknown
	}
	return v.Value
}

func (c *checker) lookUp(name string) (Variable, bool) {
	if v, ok := c.variables[name]; ok || c.inherited == nil {
		return v, ok
	}
	if v, ok := c.inherited(name); ok {
		return v, true
	}
	return Variable{}, false
}

func (c *checker) setVariable(name, value string, export bool) {
	old, _ := c.lookUp(name)
	if len(value) > maxValue {
		value = unknown
	}
	c.variables[name] = Variable{value, export || old.Exported}
	c.assigned, c.setIn[name] = append(c.assigned, name), c.shellID
}

// forget makes variables unknown, but not whether they hold processes that a search found.
func (c *checker) forget(names ...string) {
	for _, name := range names {
		old, _ := c.lookUp(name)
		c.variables[name] = Variable{obscure(old.Value), old.Exported}
	}
}

// forgetAll is for code that may set any variable. Such code rarely changes one that has a value, so those
// are kept unless a deny rule is at stake.
func (c *checker) forgetAll() {
	if len(c.deny) > 0 {
		c.inherited = nil
		clear(c.variables)
	}
	c.addWork(len(c.variables))
	if c.tooComplex() {
		return
	}
	for name, v := range c.variables {
		if v.Value == "" {
			c.forget(name)
		}
	}
}

// branch examines a part that may not run. What it assigns is unknown afterwards.
func (c *checker) branch(examine func()) {
	mark, before := len(c.assigned), c.place
	examine()
	c.forget(c.assigned[mark:]...)
	c.assigned = c.assigned[:mark]
	c.mayBeIn(before)
}

// isolated examines a part that runs in another process, and so does not move the shell.
func (c *checker) isolated(examine func()) {
	place, previous, stack := c.place, c.previous, slices.Clip(c.dirStack)
	c.dirStack = stack
	c.branch(examine)
	c.place, c.previous, c.dirStack = place, previous, stack
}

// checkName examines the setting of a variable that steers a tool.
func (c *checker) checkName(name string) {
	c.flagIf(oneOf(name, "DOCKER_HOST DOCKER_CONTEXT CONTAINER_HOST"), ruleContainer)
	c.flagIf(oneOf(name, "HERMES_HOME HERMES_MANAGED_DIR"), rulePolicy)
}

func (c *checker) assign(a *syntax.Assign, export bool) {
	switch {
	case a.Name == nil:
	case a.Naked && export:
		c.setVariable(a.Name.Value, c.variable(a.Name.Value), true)
	case a.Array != nil:
		var values []string
		for _, element := range a.Array.Elems {
			values = append(values, c.joined(element.Value, quotingNone))
		}
		c.setVariable(a.Name.Value, obscure(strings.Join(values, " ")), export)
	case a.Naked || a.Append || a.Index != nil:
		c.setVariable(a.Name.Value, obscure(c.joined(a.Value, quotingNone)), export)
	default:
		c.setVariable(a.Name.Value, c.joined(a.Value, quotingNone), export)
	}
}

// declare examines export and its relatives, which the parser keeps apart from other simple commands.
func (c *checker) declare(clause *syntax.DeclClause) {
	var args []string
	export, plain := clause.Variant.Value == "export", clause.Variant.Value != "nameref"
	for _, arg := range clause.Args {
		c.walk(arg)
		text := c.joined(arg.Value, quotingNone)
		if arg.Name == nil {
			export = export || text == "-x"
			plain = plain && oneOf(text, "-x -r -g --")
			args = append(args, text)
			name, _, _ := strings.Cut(text, "=")
			c.forget(name)
			continue
		}
		if !arg.Naked {
			text = "=" + text
		}
		args = append(args, arg.Name.Value+text)
		if c.assign(arg, export); !plain {
			c.forget(arg.Name.Value)
			c.forgetAll()
		}
	}
	c.denyCommand(clause.Variant.Value, args)
}

// checkBuiltin follows the builtins that set variables.
func (c *checker) checkBuiltin(name string, args []string) {
	switch name {
	case "read", "mapfile", "readarray":
		value := obscure(c.stdin)
		if isFound(c.stdin) {
			value = c.stdin
		}
		for _, arg := range append(slices.Clip(args), "REPLY", "MAPFILE") {
			c.setVariable(arg, value, false)
		}
	case "unset", "getopts", "let":
		for _, arg := range args {
			c.forget(slices.Collect(identifiers(arg))...)
			c.forget(arg)
		}
	case "shopt":
		c.dotGlob = c.dotGlob || slices.Contains(args, "dotglob")
	case "printf":
		c.forget(parseLeading(args, "-v").values("-v")...)
	case "shift", "set":
		if name == "shift" || slices.Contains(args, "--") || len(parseLeading(args, "-o").operands) > 0 {
			c.setArguments(nil)
		}
	}
}

// setArguments sets $1 to $9 and $@. Without any they are unknown.
func (c *checker) setArguments(args []string) {
	all := unknown
	if len(args) > 0 {
		all = strings.Join(args, fieldBreak)
	}
	c.setVariable("@", all, false)
	for i := range 9 {
		value := unknown
		if i < len(args) {
			value = args[i]
		}
		c.setVariable(strconv.Itoa(i+1), value, false)
	}
}

// loop examines a body that runs again after what it has assigned.
func (c *checker) loop(clause syntax.Node, examine func()) {
	defer c.leave(c.enter())
	syntax.Walk(clause, func(node syntax.Node) bool {
		if node == nil {
			c.depth--
			return true
		}
		if a, ok := node.(*syntax.Assign); ok && a.Name != nil {
			c.forget(a.Name.Value)
		}
		c.depth++
		c.addWork(1)
		return !c.tooComplex()
	})
	c.branch(examine)
}

// forEach examines the body once for each item of a short list.
func (c *checker) forEach(clause *syntax.ForClause) {
	defer c.leave(c.enter())
	c.walk(clause.Loop)
	name, items := "", []string{unknown}
	if list, ok := clause.Loop.(*syntax.WordIter); ok {
		name, items = list.Name.Value, c.fields(list.Items...)
	}
	if len(items) == 0 || len(items)*c.rounds > maxRounds || c.work > maxWork/maxRounds/2 {
		items = []string{obscure(strings.Join(items, " "))}
	}
	c.rounds *= len(items)
	for i, item := range items {
		before := c.work
		c.loop(clause, func() {
			c.setVariable(name, item, false)
			c.statements(clause.Do)
		})
		// A long body must not use up the limit on work by being repeated.
		if c.work-before > maxWork/maxRounds/maxRounds && i+1 < len(items) {
			c.loop(clause, func() { c.statements(clause.Do) })
			return
		}
	}
}

func (c *checker) parameter(p *syntax.ParamExp, q quoting) string {
	if p.Param == nil || p.Excl || p.Length {
		return unknown
	}
	name := p.Param.Value
	value := c.variable(name)
	if p.Index != nil || p.Slice != nil || p.Repl != nil {
		return obscure(value)
	}
	if p.Exp != nil && (value == "" || !oneOf(p.Exp.Op.String(), "- :- ? :? = :=")) {
		return obscure(value)
	}
	switch {
	case name == "HOME":
		return c.home
	case name == "!":
		return ownProcess
	case name == "PWD":
		return c.workingDir()
	case name == "IFS" && q == quotingNone:
		return fieldBreak
	case oneOf(name, "HERMES_HOME HERMES_MANAGED_DIR") && len(c.protected) > 0:
		return c.protected[0] // any will do: they are treated alike
	case oneOf(name, "IFS OLDPWD _ RANDOM"):
		return unknown
	}
	return split(value, q)
}

// split divides the result of an unquoted expansion into fields.
func split(value string, q quoting) string {
	if q != quotingNone {
		return value
	}
	return strings.Map(func(r rune) rune {
		if r == ' ' || r == '\t' || r == '\n' {
			return 0
		}
		return r
	}, value)
}
