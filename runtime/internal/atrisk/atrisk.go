// Package atrisk looks at a jail's files, to tell approval whether a command would destroy something
// that checkpoints leave out and no build makes again. It changes nothing. An ignored folder counts even if it
// is backed up, since the backup takes back no edit and ends when the folder grows.
package atrisk

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/rebuilt"
)

// Files answers for one command. Its paths are absolute and hold no links.
type Files struct {
	View View
	// Roots are the directories that the checkpoint holds, but for LeftOut. Unignored is the part of
	// LeftOut that git may change.
	Roots, LeftOut, Unignored []string
	// Uncovered has the user's other directories that commands can write.
	Uncovered []string
	// Repository is the workspace's, if that lies elsewhere.
	Repository string
	// ModesOpen says that commands can change the modes of files that they cannot write.
	ModesOpen bool

	seen int // directory entries
}

// maxEntries bounds the search. What has not been searched by then counts as lost.
const maxEntries = 200_000

// Lost implements [approval.Files].
func (f *Files) Lost(loss approval.Loss) string {
	for _, name := range f.expand(loss.Path, loss.Follow) {
		lost := f.lostOutside(name, loss)
		if lost == "" {
			lost = f.lostInside(name, loss)
		}
		if lost != "" {
			return f.shorten(lost)
		}
	}
	if f.seen > maxEntries {
		return f.shorten(loss.Path)
	}
	return ""
}

func (f *Files) shorten(name string) string {
	if len(f.Roots) > 0 {
		return strings.TrimPrefix(name, f.Roots[0]+"/")
	}
	return name
}

// lostOutside keeps the rules in force where there is no checkpoint, and adds none to them.
func (f *Files) lostOutside(name string, loss approval.Loss) string {
	switch {
	case !loss.Dangerous:
		return ""
	case paths.WithinAny(name, f.Roots):
		if loss.Kind == approval.LoseHistory && !paths.WithinAny(f.Repository, f.Roots) {
			return f.Repository
		}
		return ""
	case paths.WithinAny(name, f.Uncovered):
		return name
	case loss.Kind == approval.LoseSettings && f.ModesOpen && !paths.WithinAny(name, f.View.Own):
		return name
	case loss.Kind == approval.LoseFile:
		return ""
	}
	return f.firstHolding(f.Uncovered, name, loss)
}

func (f *Files) lostInside(name string, loss approval.Loss) string {
	switch loss.Kind {
	case approval.LoseFile:
		return f.lostFile(name)
	case approval.LoseToCopy:
		return f.lostToCopy(name, loss.Source)
	case approval.LoseByMove:
		if slices.ContainsFunc(f.expand(loss.Target, true), f.isKept) {
			return ""
		}
	case approval.LoseSettings:
		return ""
	case approval.LoseUntracked:
		if !loss.Reverted || !f.hasEditedIgnores() {
			return f.lostToGit(name, loss)
		}
	case approval.LoseEdits, approval.LoseAllEdits, approval.LoseHistory:
		return f.lostToGit(name, loss)
	}
	if f.isAtRisk(name) && f.holds(name, name, loss) {
		return name
	}
	return f.firstHolding(f.LeftOut, name, loss)
}

func (f *Files) lostToGit(name string, loss approval.Loss) string {
	switch {
	case f.isAtRisk(name):
		return name
	case loss.Kind == approval.LoseHistory:
		return ""
	case loss.Kind == approval.LoseAllEdits && paths.WithinAny(name, f.Roots):
		name = f.Roots[0]
	}
	return f.firstHolding(f.Unignored, name, loss)
}

// isKept reports whether what is moved to a place would still be asked about, or checkpointed.
func (f *Files) isKept(place string) bool {
	if paths.WithinAny(place, f.Roots) {
		return !f.isRebuilt(place)
	}
	return paths.WithinAny(place, f.Uncovered)
}

// isAtRisk reports whether name is, or lies in, something that is left out and is not a build's.
func (f *Files) isAtRisk(name string) bool {
	i := slices.IndexFunc(f.LeftOut, func(out string) bool { return paths.Within(name, out) })
	return i >= 0 && !f.isRebuilt(f.LeftOut[i])
}

func (f *Files) lostFile(name string) string {
	info, err := f.View.lstat(name)
	if err == nil && f.isAtRisk(name) && isWorthKeeping(name, info) {
		return name
	}
	return ""
}

func (f *Files) lostToCopy(target, pattern string) string {
	if !f.View.isDir(target) {
		return f.lostFile(target)
	}
	for _, source := range f.expand(pattern, false) {
		if lost := f.replaced(source, filepath.Join(target, filepath.Base(source))); lost != "" {
			return lost
		}
	}
	return ""
}

// replaced returns a file that is lost when source is merged into target.
func (f *Files) replaced(source, target string) string {
	if !f.View.isDir(target) {
		return f.lostFile(target)
	}
	if f.isRebuilt(target) {
		return ""
	}
	for _, entry := range f.list(source) {
		name := entry.Name()
		if lost := f.replaced(filepath.Join(source, name), filepath.Join(target, name)); lost != "" {
			return lost
		}
	}
	return ""
}

// firstHolding returns the first of places beneath top that holds something which a loss there takes.
func (f *Files) firstHolding(places []string, top string, loss approval.Loss) string {
	for _, place := range places {
		if paths.Within(place, top) && !f.isRebuilt(place) && f.holds(place, top, loss) {
			return place
		}
	}
	return ""
}

// holds reports whether a loss at top takes a file at or beneath name that has something in it.
func (f *Files) holds(name, top string, loss approval.Loss) bool {
	below := strings.TrimPrefix(name, top)
	if rebuilt.Litter(filepath.Base(name)) || hasElement(below, loss.Except) {
		return false
	}
	taken := loss.Names == nil || hasElement(filepath.Base(top)+"/"+below, loss.Names)
	info, err := f.View.lstat(name)
	switch {
	case err != nil:
		return false
	case !info.IsDir():
		return taken && isWorthKeeping(name, info)
	case info.Mode().Perm()&0o500 != 0o500:
		return true // it may not be possible to look inside
	}
	return slices.ContainsFunc(f.list(name), func(entry fs.DirEntry) bool {
		if !taken && !entry.IsDir() && !hasElement(entry.Name(), loss.Names) {
			return false // without a call for each file
		}
		inner := filepath.Join(name, entry.Name())
		return !slices.Contains(f.Roots, inner) && f.holds(inner, top, loss)
	})
}

func hasElement(name string, globs []string) bool {
	for element := range strings.SplitSeq(name, "/") {
		matches := func(glob string) bool { return approval.MatchGlob(glob, element) }
		if element != "" && slices.ContainsFunc(globs, matches) {
			return true
		}
	}
	return false
}
