package checkpoint

import (
	"path"
	"slices"
	"strings"
)

// maxIgnoreFile bounds the time that matching takes. A larger file ignores nothing.
const maxIgnoreFile = 256 << 10

// A pattern is a line of gitignore(5).
type pattern struct {
	parts                []string
	negated, onlyFolders bool
}

var toGoPattern = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[!", "[^",
	"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9")

func parseIgnore(text string) []pattern {
	var patterns []pattern
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if strings.HasPrefix(line, "#") {
			continue
		}
		line, negated := strings.CutPrefix(line, "!")
		line, onlyFolders := strings.CutSuffix(line, "/")
		if line == "" {
			continue
		}
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		parts := strings.Split(toGoPattern.Replace(strings.TrimPrefix(line, "/")), "/")
		if parts[len(parts)-1] == "**" { // all that is inside, but not the folder itself
			parts = append(parts, "*")
		}
		patterns = append(patterns, pattern{parts, negated, onlyFolders})
	}
	return patterns
}

// ignores returns the verdict of the last pattern that matches a path, if one does.
func ignores(patterns []pattern, relative string, isFolder bool) (ignored, matched bool) {
	if len(patterns) == 0 {
		return false, false
	}
	names := strings.Split(relative, "/")
	for _, p := range slices.Backward(patterns) {
		if (isFolder || !p.onlyFolders) && p.matches(names) {
			return !p.negated, true
		}
	}
	return false, false
}

// matches goes back only to the latest "**", so that many of them take no longer than one.
func (p pattern) matches(names []string) bool {
	if !matchName(p.parts[len(p.parts)-1], names[len(names)-1]) {
		return false
	}
	part, name, starPart, starName := 0, 0, -1, 0
	for name < len(names) {
		switch {
		case part < len(p.parts) && p.parts[part] == "**":
			starPart, starName = part, name
			part++
		case part < len(p.parts) && matchName(p.parts[part], names[name]):
			part++
			name++
		case starPart >= 0:
			starName++
			part, name = starPart+1, starName
		default:
			return false
		}
	}
	return part == len(p.parts)
}

func matchName(part, name string) bool {
	if !strings.ContainsAny(part, `*?[\`) {
		return part == name
	}
	matched, _ := path.Match(part, name) // as in git, a malformed pattern matches nothing
	return matched
}
