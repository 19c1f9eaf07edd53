package approval

import (
	"slices"
	"strings"
)

// maxSearches bounds the starting points of find that are told apart.
const maxSearches = 16

// A search is one starting point of find.
type search struct {
	dir    string
	names  []string
	follow bool
	kept   bool // its output goes into a word
}

func (c *checker) find(args []string) {
	c.bulk = true
	c.noteSearch(args)
	for i := 0; i < len(args); i++ {
		switch args[i] {
		case "-delete":
			c.flag(ruleBulkDelete)
			c.lose(Loss{Kind: LoseTree, Dangerous: true}, foundFiles)
		case "-name", "-iname", "-path", "-regex":
			i++
		case "-exec", "-execdir", "-ok", "-okdir":
			start := i + 1
			for i < len(args) && args[i] != ";" && (args[i] != "+" || args[i-1] != "{}") {
				i++
			}
			c.run(fillIn(args[start:i], "{}", foundFiles))
		}
	}
}

// noteSearch keeps where find looks, and for which names.
func (c *checker) noteSearch(args []string) {
	if c.jail == nil {
		return
	}
	// An earlier search is over, unless a variable may hold what it found.
	c.searches = slices.DeleteFunc(c.searches, func(s search) bool { return !s.kept })
	follow := false
	for len(args) > 0 && oneOf(args[0], "-H -L -P") {
		follow, args = args[0] != "-P", args[1:]
	}
	end := slices.IndexFunc(args, func(arg string) bool { return strings.IndexAny(arg, "-(!") == 0 })
	if end < 0 {
		end = len(args)
	}
	roots, expression := args[:end], args[end:]
	if len(roots) == 0 {
		roots = []string{"."}
	}
	if slices.Contains(expression, "-empty") && !slices.ContainsFunc(expression, isAlternative) {
		return // nothing is lost with an empty file
	}
	names := namesSought(expression)
	for _, root := range roots {
		for _, dir := range c.locate(root) {
			c.searches = append(c.searches, search{dir, names, follow || strings.HasSuffix(root, "/"), c.captured})
		}
	}
	if len(c.searches) > maxSearches {
		c.searches = []search{{dir: "/", kept: true}}
	}
}

func isAlternative(arg string) bool { return oneOf(arg, "-o -or , ! -not") }

// namesSought returns globs, one of which all that an expression finds must match, or else nil.
func namesSought(expression []string) (names []string) {
	named := false // this alternative has a name, or only prunes
	for i := 0; i < len(expression); i++ {
		switch arg := expression[i]; {
		case oneOf(arg, "! -not") && i+1 < len(expression) && expression[i+1] == "(":
			return nil
		case oneOf(arg, "! -not"):
			i++
		case arg == "-name" && i+1 < len(expression):
			i++
			named = true
			if i+1 == len(expression) || expression[i+1] != "-prune" || !slices.Contains(expression[i:], "-o") {
				names = append(names, asGlob(expression[i]))
			}
		case arg == "-prune" && i+1 < len(expression) && expression[i+1] == "-o":
			named = true
		case oneOf(arg, "-o -or ,"):
			if !named {
				return nil
			}
			named = false
		}
	}
	if !named {
		return nil
	}
	return names
}
