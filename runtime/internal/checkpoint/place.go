package checkpoint

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
	"github.com/hermbox/hermbox/runtime/internal/rebuilt"
)

// A place is a directory that a scan is in. Git's rules for it are read only if a folder has to be judged.
type place struct {
	parent *place
	path   string
	dir    dir
	mode   uint32
	depth  int

	repo              int // these three as in [listing]
	checkout, partial bool

	everything bool // look at all that is under it, dirty or not
	known      bool // a name that the old listing lacks did not exist
	movedIn    bool // as in [entry]
	locked     bool // it is open only for now, so its files cannot wait to be stored

	backsUp  bool     // it is ignored, and is backed up
	replaced bool     // it, or a folder above it, has taken the place of one that was backed up
	followed []string // if it is ignored, the sorted names in it that git tracks

	patternsOnce, excludesOnce, trackedOnce sync.Once
	patterns, excludes                      []pattern
	tracked                                 []string
}

// ignores reports whether the rules ignore a path under p.
func (s *scanner) ignores(p *place, path string, isFolder bool) bool {
	for ; p != nil; p = p.parent {
		relative := path[len(p.path)+1:]
		p.patternsOnce.Do(func() { p.patterns = parseIgnore(string(readFile(p.dir, ".gitignore", maxIgnoreFile))) })
		if ignored, matched := ignores(p.patterns, relative, isFolder); matched {
			return ignored
		}
		if p.checkout {
			p.excludesOnce.Do(func() { p.excludes = s.readExcludes(p) })
			ignored, _ := ignores(p.excludes, relative, isFolder)
			return ignored
		}
	}
	_, name := split(path)
	return isFolder && rebuilt.Always(name) // outside a checkout
}

// ignoresFile reports whether git both ignores a file in p and does not track it.
func (s *scanner) ignoresFile(p *place, path string) bool {
	if p.repo > 0 || p.partial || !s.ignores(p, path, false) {
		return false
	}
	for !p.checkout && p.parent != nil {
		p = p.parent
	}
	return !p.checkout || !has(s.trackedBy(p), path[len(p.path)+1:])
}

func (s *scanner) trackedBy(checkout *place) []string {
	checkout.trackedOnce.Do(func() { checkout.tracked = s.readTracked(checkout) })
	return checkout.tracked
}

// trackedIn returns the sorted names that git tracks in the folder at path, which is p or lies under it.
func (s *scanner) trackedIn(p *place, path string) []string {
	for p != nil && !p.checkout {
		p = p.parent
	}
	if p == nil {
		return nil
	}
	tracked := s.trackedBy(p)
	prefix := path[len(p.path)+1:] + "/"
	var names []string
	for i, _ := slices.BinarySearch(tracked, prefix); i < len(tracked); i++ {
		rest, ok := strings.CutPrefix(tracked[i], prefix)
		if !ok {
			break
		}
		// The index is a command's to write.
		if name, _, _ := strings.Cut(rest, "/"); name != "" && name != "." && name != ".." && len(name) < 256 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *scanner) readExcludes(checkout *place) []pattern {
	t := tree{roots: s.roots}
	defer t.close()
	common := gitDirOf(&t, checkout)
	if named := t.read(join(common, "commondir"), maxIgnoreFile); named != nil {
		common = resolve(common, string(named))
	}
	return parseIgnore(string(t.read(common+"/info/exclude", maxIgnoreFile)))
}

func (s *scanner) readTracked(checkout *place) []string {
	t := tree{roots: s.roots}
	defer t.close()
	d, err := t.dir(gitDirOf(&t, checkout))
	if err != nil {
		return nil
	}
	var tracked []string
	names, _ := d.names(s.limits.Files)
	for _, name := range names {
		if name == "index" || strings.HasPrefix(name, "sharedindex.") {
			// What git could not read tracks nothing.
			_, _ = gitfile.ParseIndex(readFile(d, name, s.limits.FileSize), func(path string) bool {
				if int64(len(tracked)) < 4*s.limits.Files {
					tracked = append(tracked, path)
				}
				return false
			})
		}
	}
	slices.Sort(tracked)
	return tracked
}

// gitDirOf may return a path outside the roots, which a tree does not open.
func gitDirOf(t *tree, checkout *place) string {
	dotGit := join(checkout.path, ".git")
	if named, ok := strings.CutPrefix(string(t.read(dotGit, maxIgnoreFile)), "gitdir:"); ok {
		return resolve(checkout.path, named)
	}
	return dotGit
}

func resolve(base, named string) string {
	if named = strings.TrimSpace(named); path.IsAbs(named) {
		return path.Clean(named)
	}
	return path.Join(base, named)
}
