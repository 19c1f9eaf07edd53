package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/runtime/internal/notice"
)

// A jail's denials reach a command as ordinary errors, and the kernel tells hermbox nothing. So the paths
// in a command's error messages are put to the jail's rules. That gives only notices, never access.

const (
	// OutputTail is how much of the end of each output is searched.
	OutputTail = 8 << 10

	maxDenialNotices = 3
	maxPathsJudged   = 48
)

var (
	// What programs say when a write fails, when anything is refused, and when a path is missing.
	writeFailures = []string{"read-only file", "erofs", "resource busy", "ebusy"}
	refusals      = []string{"permission denied", "not permitted", "eacces", "eperm", "accessdenied"}
	absences      = []string{
		"no such file", "nosuchfile", "enoent", "not found", "notfound", "not exist", "cannot find",
	}

	// These verbs tell a write from a read where both give the same error.
	writeVerb = lazyPattern(`(?i)\b(creat|writ|touch|mkdir|remov|unlink|renam|mov|chang|lock|install|sav)`)
	// A path in a message is quoted, or a field between colons, or a word.
	pathShapes = []func() *regexp.Regexp{
		lazyPattern(`['"‘“„»«` + "`" + `]([^'"‘’“”»«` + "`" + `]+)['"’”“«»]`),
		lazyPattern(`: ((?:/|\.\.?/)[^:]*)(?::|$)`),
		lazyPattern(`([^\s'"‘’“”:,;()<>=\[\]]*[/.][^\s'"‘’“”:,;()<>\[\]]*[^\s'"‘’“”:,;()<>.\[\]])`),
		lazyPattern(`: ([^\s:]+): `),
	}
)

// lazyPattern keeps the cost of compiling out of the program's start.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// ExplainDenials adds a notice for each path that output shows a jail to have denied. The command
// ran in dirs, which give relative paths their meaning.
func (t Target) ExplainDenials(output string, dirs []string, notices *notice.List) {
	if t.Location != Jail || !strings.Contains(output, ":") {
		return
	}
	judged, told, translated := map[string]bool{}, 0, !t.speaksEnglish()
	for line := range strings.Lines(output) {
		failure, ok := failureIn(line, translated)
		if !ok {
			continue
		}
		for _, name := range pathsIn(strings.TrimSpace(line), dirs) {
			if judged[name] {
				continue
			}
			if len(judged) == maxPathsJudged || told == maxDenialNotices {
				return
			}
			judged[name] = true
			if text := t.explainDenial(name, failure); text != "" {
				notices.Add(text)
				told++
				break // any other path in the line is a part of this one, or a program's
			}
		}
	}
}

// A failure is what a line of output says went wrong.
type failure struct {
	denied bool // as against missing
	write  bool
}

// failureIn takes any line with a colon for a missing path if messages are translated.
func failureIn(line string, translated bool) (failure, bool) {
	lower := strings.ToLower(line)
	says := func(phrases []string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(lower, phrase) })
	}
	switch {
	case says(writeFailures):
		return failure{denied: true, write: true}, true
	case says(refusals):
		return failure{denied: true, write: writeVerb().MatchString(withoutPaths(line))}, true
	}
	return failure{}, says(absences) || translated && strings.Contains(line, ": ")
}

func withoutPaths(line string) string { return pathShapes[2]().ReplaceAllString(line, "") }

func (t Target) speaksEnglish() bool {
	language := cmp.Or(t.Policy.Getenv("LC_ALL"), t.Policy.Getenv("LC_MESSAGES"), t.Policy.Getenv("LANG"), "C")
	return language == "C" || language == "POSIX" || strings.HasPrefix(language, "C.") ||
		strings.HasPrefix(language, "en")
}

// pathsIn returns the absolute paths that a line may name, the likeliest first.
func pathsIn(line string, dirs []string) (names []string) {
	// What comes before the first colon is the program that speaks, if more follows.
	if speaker, rest, ok := strings.Cut(line, ": "); ok && strings.Contains(rest, ": ") &&
		!strings.Contains(speaker, " ") {
		line = ": " + rest
	}
	for _, shape := range pathShapes {
		for _, match := range shape().FindAllStringSubmatch(line, maxPathsJudged) {
			if filepath.IsAbs(match[1]) {
				names = append(names, filepath.Clean(match[1]))
				continue
			}
			for _, dir := range dirs {
				names = append(names, filepath.Join(dir, match[1]))
			}
		}
	}
	return names
}

// explainDenial returns "" unless the jail is why a path failed in that way.
func (t Target) explainDenial(name string, f failure) string {
	access := t.whyInJail(name)
	switch {
	case !access.Read && !f.denied && !exists(name):
		return ""
	case !access.Write && f.write:
		return fmt.Sprintf("the jail does not let commands change %s: %s", name, access.WhyWrite)
	case !access.Read && f.denied && !exists(name):
		// Nobody could read it, so the command meant to make it.
		return fmt.Sprintf("the jail does not let commands create %s: %s", name, access.WhyWrite)
	case !access.Read:
		return fmt.Sprintf("the jail does not let commands read %s: %s", name, access.WhyRead)
	case !access.Write && f.denied && isPlainOrMissing(name):
		return fmt.Sprintf("the jail does not let commands change %s: %s", name, access.WhyWrite)
	}
	if rest, ok := Below(name, t.Spec.Access.Home); ok && !f.denied && !exists(name) {
		if users := filepath.Join(t.Policy.Config.UserHome(), rest); exists(users) {
			why := t.whyInJail(users)
			return fmt.Sprintf("~ is the jail's own home, and the user's file is %s: %s", users, why.WhyRead)
		}
	}
	return ""
}

// isPlainOrMissing reports whether a denial there can only have been of a write: the path is
// neither a program nor a file that its own mode closes.
func isPlainOrMissing(name string) bool {
	info, err := os.Stat(name)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return info.Mode().Perm()&0o115 == 0o004
}
