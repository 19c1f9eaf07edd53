package protect

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hermbox/hermbox/internal/paths"
)

const whyInstructions = "an agent reads it outside the jail, so it may be edited, " +
	"but not made to link to or import (with @) a file outside the workspace or hidden in it"

// maxImports bounds the paths that one file of instructions may name. One with more is not trusted.
const maxImports = 20_000

// holdsInstructions reports whether an agent shows its model what is at a name, without being asked.
func holdsInstructions(name string) bool {
	switch name {
	case "agents.md", "agents.override.md", "agent.md", "claude.md", "claude.local.md", "gemini.md", "qwen.md",
		"context.md", "crush.md", "skill.md", "copilot-instructions.md", ".cursorrules", ".windsurfrules",
		".clinerules", ".roorules", ".goosehints", ".rules":
		return true
	}
	return false
}

// importStart matches an @ that could start a word once Markdown's marks are taken out.
var importStart = regexp.MustCompile("(?:^|[\\s\\v\\pZ\\x{feff}*_~`>)\\[\\]]|\\\\.)@")

// importsIn returns every path that an agent could take the text of a file in dir to import. Most are
// only words, and lead nowhere.
func (l *layout) importsIn(dir string, text []byte) (named []storedPath, complete bool) {
	found, count := map[storedPath]bool{}, 0
	for _, start := range importStart.FindAllIndex(text, maxImports+1) {
		rest := string(text[start[1]:min(len(text), start[1]+maxPath)]) + "\n"
		for i, c := range rest {
			isSpace := unicode.IsSpace(c) || c == '\ufeff'
			if !isSpace && !strings.ContainsRune("*_~`<[]!#\\", c) {
				continue
			}
			if count++; count > maxImports {
				return nil, false
			}
			path := filepath.Clean(l.expand(dir, strings.ReplaceAll(rest[:i], `\ `, " ")))
			found[storedPath(path)] = true
			if isSpace && !strings.HasSuffix(rest[:i], `\`) {
				break
			}
		}
	}
	return slices.Sorted(maps.Keys(found)), true
}

// instructions notes what trusted files lead an agent to read, so that it is judged as they are.
func (r *resolver) instructions() {
	var next []string
	for path, v := range r.trusted {
		if holdsInstructions(fold(filepath.Base(path))) || len(v.Imports) > 0 && r.rule(path).kind == program {
			next = append(next, path)
		}
	}
	for seen := map[string]bool{}; len(next) > 0; next = next[1:] {
		if seen[next[0]] {
			continue
		}
		seen[next[0]] = true
		target, way := r.follow(next[0], r.trusted)
		for _, step := range way {
			if root := r.rootOf(step); root != "" && root != step {
				r.read[fold(step)], r.readSpelt[step] = true, true
			}
		}
		for _, path := range r.trusted[target].Imports {
			next = append(next, string(path))
		}
	}
}

// isRead reports whether trusted instructions lead an agent to a path, or through it.
func (l *layout) isRead(path string) bool {
	return len(l.read) > 0 && l.read[fold(path)] && l.rootOf(path) != ""
}

// isOutOfReach reports whether a path is outside the roots, or hidden in one.
func (l *layout) isOutOfReach(path string) bool {
	return l.rootOf(path) == "" || slices.ContainsFunc(l.Hidden, func(hidden string) bool {
		return l.rootOf(hidden) != "" && paths.Within(path, hidden)
	})
}
