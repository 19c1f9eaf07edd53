package protect

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

// maxGitFile bounds a git configuration. A larger one is not trusted.
const maxGitFile = 1 << 20

// maxPath is Linux's limit. Git works in no folder with a longer path, so none is watched.
const maxPath = 4096

// leadsInside reports whether a path that a command gave to git stays where the watcher sees.
func (l *layout) leadsInside(path string, trusted map[string]version) bool {
	target, way := l.follow(path, trusted)
	return l.rootOf(target) != "" && len(target) < maxPath && l.rule(target).kind != program &&
		!slices.ContainsFunc(way, l.unreliable)
}

// leadsNowhere reports whether a path is one that neither exists nor can be made by a command. The
// .git file of a checkout that has just been moved is like that, until git repairs it.
func (l *layout) leadsNowhere(path string, trusted map[string]version) bool {
	target, way := l.follow(path, trusted)
	_, err := os.Lstat(target)
	return l.rootOf(target) == "" && errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(way, l.unreliable)
}

// harmless reports whether a command may add an entry to the configuration at path.
func (l *layout) harmless(path string, entry gitfile.Entry, trusted map[string]version) bool {
	gitDir := filepath.Dir(path)
	if entry.Key == "core.worktree" {
		// Submodules need it. Elsewhere it would let the user's next checkout write anywhere.
		tree := l.expand(gitDir, entry.Value)
		target, _ := l.follow(tree, trusted)
		return strings.Contains(gitDir, "/modules/") && l.leadsInside(tree, trusted) &&
			!strings.Contains(fold(target+"/"), "/.git/") && !l.isGitDir(target, fold(target))
	}
	if local := entry.LocalRepository(); local != "" {
		for _, base := range []string{gitDir, filepath.Dir(gitDir)} {
			if _, way := l.follow(l.expand(base, local), trusted); slices.ContainsFunc(way, l.unreliable) {
				return false
			}
		}
	}
	return entry.Harmless()
}

// A repair is what must be done to a configuration that a command has changed.
type repair struct {
	// keys are those that the command may not change as it did. There are none if all is well.
	keys []string
	// taken are the command's entries for these keys.
	taken []gitfile.Entry
	// text has the trusted entries in their place.
	text []byte
}

// repairConfig compares a configuration with its trusted version. A key that is not allowed in
// either must have the same values in both.
func repairConfig(trusted, now gitfile.Config, allowed func(gitfile.Entry) bool) repair {
	before, after := byKey(trusted.Entries), byKey(now.Entries)
	groups := map[string]bool{}
	for key := range after {
		groups[strings.TrimSuffix(key, filepath.Ext(key))] = true
	}
	var r repair
	wrong := map[string]bool{}
	for _, entry := range slices.Concat(now.Entries, trusted.Entries) {
		if wrong[entry.Key] || slices.Equal(before[entry.Key], after[entry.Key]) || allowed(entry) {
			continue
		}
		// A remote, branch or submodule may be removed whole.
		section, subsection, _ := entry.Parts()
		if slices.Contains([]string{"remote", "branch", "submodule"}, section) && !groups[section+"."+subsection] {
			continue
		}
		wrong[entry.Key] = true
		r.keys = append(r.keys, entry.Key)
	}
	if len(r.keys) == 0 {
		return r
	}
	isRight := func(entry gitfile.Entry) bool { return !wrong[entry.Key] }
	r.taken = slices.DeleteFunc(slices.Clone(now.Entries), isRight)
	r.text = now.Edit(
		func(entry gitfile.Entry) bool { return wrong[entry.Key] },
		slices.DeleteFunc(slices.Clone(trusted.Entries), isRight),
	)
	return r
}

func byKey(entries []gitfile.Entry) map[string][]gitfile.Entry {
	keys := map[string][]gitfile.Entry{}
	for _, entry := range entries {
		keys[entry.Key] = append(keys[entry.Key], entry)
	}
	return keys
}

// sameSettings reports whether two configurations differ only in layout.
func sameSettings(a, b []byte) bool {
	first, firstErr := gitfile.ParseConfig(a)
	second, secondErr := gitfile.ParseConfig(b)
	byName := func(x, y gitfile.Entry) int { return strings.Compare(x.Key, y.Key) }
	slices.SortStableFunc(first.Entries, byName)
	slices.SortStableFunc(second.Entries, byName)
	return firstErr == nil && secondErr == nil && slices.Equal(first.Entries, second.Entries)
}

// shownKey leaves out a subsection that is an address, which may hold a token.
func shownKey(key string) string {
	section, subsection, name := gitfile.Entry{Key: key}.Parts()
	if strings.ContainsAny(subsection, ":@") {
		return section + ".*." + name
	}
	return key
}
