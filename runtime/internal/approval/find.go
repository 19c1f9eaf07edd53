package approval

import (
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A search is what find, or another program that lists files, looks for.
type search struct {
	roots         []string
	names, except []string
	follow        bool
	flat          bool // the roots are patterns for the files themselves
	unignored     bool // it passes over what git ignores
}

// noteSearch returns the text that stands for the files which s finds.
func (c *checker) noteSearch(s search) string {
	if c.jail == nil || len(c.searches) == maxSearches {
		return foundFiles
	}
	roots := s.roots
	s.roots = nil
	for _, root := range roots {
		s.roots = append(s.roots, c.locate(root)...)
		s.follow = s.follow || strings.HasSuffix(root, "/")
	}
	c.searches = append(c.searches, s)
	return foundFiles + string(firstSearch+rune(len(c.searches)-1))
}

// searchOf returns the search whose results a word is.
func (c *checker) searchOf(word string) (search, bool) {
	rest, found := strings.CutPrefix(word, foundFiles)
	mark, size := utf8.DecodeRuneInString(rest)
	i := int(mark - firstSearch)
	if !found || i < 0 || i >= len(c.searches) || strings.Trim(rest[size:], "/*") != "" {
		return search{}, false
	}
	return c.searches[i], true
}

func (c *checker) find(args []string) {
	c.bulk = true
	found := c.noteSearch(findsSearch(args))
	for i := 0; i < len(args); i++ {
		switch args[i] {
		case "-delete":
			c.flag(ruleBulkDelete)
			c.lose(Loss{Kind: LoseFile, Dangerous: true}, found)
		case "-name", "-iname", "-path", "-regex":
			i++
		case "-exec", "-execdir", "-ok", "-okdir":
			start := i + 1
			for i < len(args) && args[i] != ";" && (args[i] != "+" || args[i-1] != "{}") {
				i++
			}
			c.run(fillIn(args[start:i], "{}", found))
		}
	}
}

// findsSearch returns where find looks, and for which names.
func findsSearch(args []string) (s search) {
	for len(args) > 0 && oneOf(args[0], "-H -L -P") {
		s.follow, args = args[0] != "-P", args[1:]
	}
	end := slices.IndexFunc(args, func(arg string) bool { return strings.IndexAny(arg, "-(!") == 0 })
	if end < 0 {
		end = len(args)
	}
	expression := args[end:]
	if slices.Contains(expression, "-empty") && !slices.ContainsFunc(expression, isAlternative) {
		return search{} // nothing is lost with an empty file
	}
	s.roots, s.names = orHere(args[:end]), namesSought(expression)
	i := slices.Index(expression, "-maxdepth")
	if i < 0 || i+1 == len(expression) || expression[i+1] != "1" || len(s.roots)*len(s.names) > maxSearches {
		return s
	}
	return s.flattened()
}

// flattened returns the search that goes no deeper than what its roots hold.
func (s search) flattened() search {
	flat := search{flat: true}
	if s.names == nil {
		s.names = []string{"*"}
	}
	for _, root := range s.roots {
		for _, name := range s.names {
			flat.roots = append(flat.roots, root+"/"+name)
			if strings.HasPrefix(name, "*") { // for find it matches a dot too
				flat.roots = append(flat.roots, root+"/."+name)
			}
			if MatchGlob(name, path.Base(root)) {
				flat.roots = append(flat.roots, root)
			}
		}
	}
	return flat
}

func orHere(roots []string) []string {
	if len(roots) == 0 {
		return []string{"."}
	}
	return roots
}

// listing returns the search that a program makes, if it prints the names of files.
func listing(name string, args []string) (s search, ok bool) {
	switch name {
	case "find":
		return findsSearch(args), !slices.Contains(args, "-printf") && !slices.Contains(args, "-exec")
	case "fd", "fdfind":
		own, commands := splitFd(args)
		return fdsSearch(own), len(commands) == 0
	case "ls":
		line := parseLine(args, "")
		s = search{roots: line.operands, flat: true}
		if len(s.roots) == 0 && !line.has("-a -A") {
			s.roots = []string{"*"}
		}
		// Of a folder it prints names without their path.
		return s, slices.ContainsFunc(s.roots, isGlob) && !line.has("-R")
	case "grep", "egrep", "rg":
		line := parseLine(args, "-e -g -t --include --exclude --exclude-dir --glob --type")
		if !line.has("-e") {
			line.operands = line.after(1)
		}
		s.roots, s.names = orHere(line.operands), line.values("--include")
		s.except = plainNames(line.values("--exclude --exclude-dir"))
		s.unignored = name == "rg" && !line.has("-u --no-ignore")
		return s, line.has("-l -L --files-with-matches --files-without-match")
	case "git":
		line := parseLine(args, "")
		s.roots = []string{"."}
		s.unignored = !line.has("-o --others") || line.has("--exclude-standard") && !line.has("-i --ignored")
		verb := line.operand(0)
		return s, verb == "ls-files" || verb == "diff" && line.has("--name-only") || verb == "grep" && line.has("-l")
	}
	return s, false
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
		case oneOf(arg, "-name -iname -path") && i+1 < len(expression):
			i++
			named = true
			if i+1 == len(expression) || expression[i+1] != "-prune" || !slices.Contains(expression[i:], "-o") {
				names = append(names, nameSought(arg, asGlob(expression[i])))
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

// nameSought returns a glob that some element matches, in each path that passes a test of find's.
func nameSought(test, glob string) string {
	switch test {
	case "-path":
		if name := path.Base(strings.TrimSuffix(glob, "/*")); name != "." && name != "/" {
			return name
		}
		return "*"
	case "-iname":
		if strings.Contains(glob, "[") {
			return "*"
		}
		var anyCase strings.Builder
		for _, r := range glob {
			if lower, upper := unicode.ToLower(r), unicode.ToUpper(r); lower != upper {
				anyCase.WriteString("[" + string(lower) + string(upper) + "]")
			} else {
				anyCase.WriteRune(r)
			}
		}
		return anyCase.String()
	}
	return glob
}
