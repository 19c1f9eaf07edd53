package protect

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// An exposure is what a file of instructions would have an agent read that commands cannot.
type exposure struct {
	*trust
	seen    map[string]bool
	targets []string
	// unclear is set if a command could later change where the file leads, unnoticed.
	unclear bool
}

func (t *trust) exposureOf(path string, s sighting) *exposure {
	e := &exposure{trust: t, seen: map[string]bool{path: true}}
	e.addFile(path, s)
	return e
}

// exposed is a file out of the jail's reach to which the user's own instructions have led.
func exposed(target string) []string { return []string{"exposed", target} }

// harmlessInstructions reports whether a command may put this at path.
func (t *trust) harmlessInstructions(path string, s sighting) bool {
	if s.Type == typeLink && t.ruleUnlessOpen(path).kind == onTheWay {
		return false
	}
	e := t.exposureOf(path, s)
	isNew := func(target string) bool { return !t.Store.knows(path, exposed(target)...) }
	return !e.unclear && !slices.ContainsFunc(e.targets, isNew)
}

// allowExposure lets commands edit, copy and move a file with which the user has exposed others.
func (t *trust) allowExposure(path string, s sighting) (err error) {
	for _, target := range t.exposureOf(path, s).targets {
		err = errors.Join(err, t.Store.learn(t.rootOf(path), exposed(target)...))
	}
	return err
}

func (e *exposure) addFile(path string, s sighting) {
	dir := filepath.Dir(path)
	if s.Type == typeLink {
		e.addLink(dir, string(s.content))
		return
	}
	imports, complete := e.importsIn(dir, s.content)
	e.unclear = e.unclear || !complete
	for _, stored := range imports {
		// Prose has words such as @/lib/utils.
		named := string(stored)
		info, err := os.Stat(named)
		if e.rootOf(named) != "" || e.unreliable(named) || err == nil && !info.IsDir() {
			e.addPath(named)
		}
	}
}

func (e *exposure) addLink(dir, text string) {
	// In a/../b, a link at a would move the target, wherever that link leads.
	hasName := false
	for name := range strings.SplitSeq(text, "/") {
		e.unclear = e.unclear || name == ".." && hasName
		hasName = hasName || name != ".." && name != "."
	}
	if !filepath.IsAbs(text) {
		text = filepath.Join(dir, text)
	}
	e.addPath(text)
	target, _ := e.follow(text, e.files)
	for _, hidden := range e.Hidden {
		if paths.Within(hidden, target) && e.rootOf(target) != "" {
			e.targets = append(e.targets, hidden)
		}
	}
}

// addPath also follows the links and files that are not trusted yet. They are judged in their turn, but
// it is the change that brought them in which should be taken back.
func (e *exposure) addPath(named string) {
	trusted, way := e.follow(named, e.files)
	for _, step := range way {
		e.unclear = e.unclear || e.unreliable(step) && e.rootOf(step) == ""
	}
	for _, target := range []string{trusted, paths.Resolve(named)} {
		if e.seen[target] {
			continue
		}
		e.seen[target] = true
		// Git's own files are judged by other rules.
		if k := e.rule(target).kind; e.isOutOfReach(target) || k == gitConfig || k == gitPointer {
			e.targets = append(e.targets, target)
		} else if s, err := look(target, maxFile, nil); err == nil {
			e.addFile(target, s)
		}
	}
}
