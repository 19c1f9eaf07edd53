package approval

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxLosses bounds the different losses, and the links and moves, of one command. Each is looked up on disk.
const (
	maxLosses  = 4096
	maxRenames = 64
)

// A rename is a link that the command makes, or a move. Afterwards to leads to what from held.
type rename struct {
	from, to string
	moved    bool
}

// lose notes what the command does to files, which are named as it names them.
func (c *checker) lose(loss Loss, files ...string) {
	if c.jail == nil || c.remote || c.function != nil {
		return // a function is examined again when it is called
	}
	for _, file := range files {
		search, found := c.searchOf(file)
		switch {
		case file == "" || strings.HasPrefix(file, "/dev/"):
		case found:
			c.loseFound(loss, search)
		default:
			loss := loss
			loss.Follow = loss.Follow || strings.HasSuffix(file, "/") || strings.HasSuffix(file, "/.")
			for _, loss.Path = range c.locate(file) {
				c.loseAt(loss)
			}
		}
	}
}

// loseAnything is for code that cannot be seen.
func (c *checker) loseAnything() { c.lose(Loss{Kind: LoseTree, Dangerous: true}, unknown) }

// loseFound applies a loss to whatever a search finds.
func (c *checker) loseFound(loss Loss, s search) {
	switch {
	case loss.Kind == LoseToCopy:
		return
	case s.unignored && loss.Kind != LoseSettings:
		loss.Kind = LoseEdits
	case !s.flat:
		loss.Kind = widen(loss.Kind)
	}
	loss.Names, loss.Except, loss.Follow = s.names, s.except, s.follow
	for _, loss.Path = range s.roots {
		c.loseAt(loss)
	}
}

// widen returns the kind for a loss somewhere beneath a path.
func widen(kind LossKind) LossKind {
	if kind == LoseFile {
		return LoseTree
	}
	return kind
}

// widenAt returns all that a loss may be whose path is only known as far as dir.
func widenAt(loss Loss, dir string) Loss {
	name := path.Base(loss.Path)
	if path.Dir(loss.Path) == dir && !strings.HasPrefix(name, unknown) {
		loss.Path = path.Join(dir, asGlob(name))
		return loss
	}
	if loss.Kind != LoseAllEdits && loss.Kind != LoseHistory && loss.Names == nil {
		loss.Names = []string{asGlob(name)}
	}
	loss.Kind, loss.Path, loss.Follow = widen(loss.Kind), dir, true
	return loss
}

func (c *checker) loseAt(loss Loss) {
	if strings.Contains(loss.Source+loss.Target, unknown) {
		return
	}
	if dir, name := path.Split(loss.Path); c.dotGlob && strings.HasPrefix(name, "*") {
		hidden := loss
		hidden.Path = dir + "." + name
		c.loseAt(hidden)
	}
	if strings.Contains(loss.Path, "/**") { // with globstar, at any depth
		loss.Path, loss.Dangerous = strings.ReplaceAll(loss.Path, "/**", "/"+unknown), true
	}
	if known, _, open := strings.Cut(loss.Path, unknown); open {
		// Doubt alone is no reason to ask about a command that matches no rule.
		if !loss.Dangerous {
			return
		}
		loss = widenAt(loss, path.Dir("/"+known))
	}
	c.addLoss(loss)
	if path.Base(loss.Path) == ".gitignore" && loss.Kind != LoseEdits {
		c.ignores = ignoresReplaced
	}
	sweeps := loss.Kind == LoseTree || loss.Kind == LoseUntracked // git may not ignore the new name
	for _, r := range slices.Backward(c.renames) {
		if rest, ok := cutDir(loss.Path, r.to); ok && (r.moved || rest != "" || loss.Follow) {
			loss.Path = path.Join(r.from, rest)
			c.addLoss(loss)
		} else if r.moved && sweeps && (within(r.to, loss.Path) || MatchGlob(loss.Path+"/*", r.to)) {
			moved := loss
			moved.Kind, moved.Path = LoseTree, r.from
			c.addLoss(moved)
		}
	}
}

func (c *checker) addLoss(loss Loss) {
	key := fmt.Sprint(loss)
	c.addWork(len(key))
	switch {
	case c.seenLosses[key]:
	case len(c.losses) < maxLosses:
		c.seenLosses[key] = true
		c.losses = append(c.losses, loss)
	default:
		c.losses[maxLosses-1] = Loss{Kind: LoseTree, Path: "/", Dangerous: true}
	}
}

// asGlob returns a pattern for every name that one with unknown parts can be.
func asGlob(name string) string {
	if name == "." || name == ".." || strings.HasSuffix(name, unknown) && strings.HasPrefix(name, unknown) {
		return "*"
	}
	return strings.Map(func(r rune) rune {
		if isMarker(r) {
			return '*'
		}
		return r
	}, name)
}

// loseToCopy notes what a copy, a move or a link of source takes the place of.
func (c *checker) loseToCopy(source, target string) {
	for _, from := range c.locate(source) {
		if strings.Contains(from, unknown) {
			c.lose(Loss{Kind: LoseFile, Follow: true}, target)
		} else {
			c.lose(Loss{Kind: LoseToCopy, Source: from, Follow: true}, target)
		}
	}
}

// move notes that what a checkpoint leaves out may be taken to where nobody would miss it.
func (c *checker) move(source, target string) {
	for _, to := range c.locate(target) {
		c.lose(Loss{Kind: LoseByMove, Target: to}, source)
	}
	c.rename(source, target, true)
}

// rename notes both names that source may get, since target may be a folder.
func (c *checker) rename(source, target string, moved bool) {
	if c.jail == nil || c.remote {
		return
	}
	from, to := c.locate(source)[0], c.locate(target)[0]
	if !strings.Contains(from+to, unknown) && len(c.renames) < 2*maxRenames {
		c.renames = append(c.renames, rename{from, to, moved}, rename{from, path.Join(to, path.Base(from)), moved})
	}
}
