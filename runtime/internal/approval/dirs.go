package approval

import (
	"path"
	"slices"
	"strings"
)

const (
	// maxDirLength bounds the directory that is followed through cd, which every later path is joined to.
	maxDirLength = 256
	maxOtherDirs = 8
)

// A place says where the shell is. A relative directory counts from where the command starts.
type place struct {
	dir string
	// others are where it is if a cd failed, or was passed over.
	others []string
}

func joinDir(dir, file string) string {
	if dir != "" && file != "" && !path.IsAbs(file) && !strings.HasPrefix(file, unknown) {
		file = dir + "/" + file
	}
	// Cleaning must not cancel an unknown part against "..".
	if _, after, open := strings.Cut(file, unknown); open && strings.Contains(after+"/", "/../") {
		return path.Join(unknown, strings.TrimSuffix(path.Base(file), ".."))
	}
	return path.Clean(file)
}

// resolve returns file cleaned, and joined to the last cd if it is relative.
func (c *checker) resolve(file string) string { return joinDir(c.place.dir, file) }

// locate returns the paths from the root that file may have, the likeliest first.
func (c *checker) locate(file string) []string {
	found := []string{joinDir(c.start, c.resolve(file))}
	for _, dir := range c.place.others {
		found = append(found, joinDir(c.start, joinDir(dir, file)))
	}
	return slices.Compact(found)
}

// exists reports whether a file is known to be there by now.
func (c *checker) exists(file string) bool {
	file = c.locate(file)[0]
	if c.remote || strings.Contains(file, unknown) {
		return false
	}
	return c.made[file] || file == freshTemp || c.onDisk != nil && c.onDisk(file)
}

func (c *checker) makeDirs(dirs []string) {
	for _, dir := range dirs {
		c.made[c.locate(dir)[0]] = true
	}
}

func (c *checker) changeDir(name string, line commandLine) {
	before, target := c.place, line.operand(0)
	last, mayFail := len(c.dirStack)-1, false
	switch {
	case name == "cd" && len(line.operands) == 0:
		c.place = place{dir: c.home}
	case name == "popd" && last >= 0 && len(line.options)+len(line.operands) == 0:
		c.place, c.dirStack = c.dirStack[last], c.dirStack[:last]
	case target == "-" && c.previous != nil:
		c.place = *c.previous
	case target == "" || target == "-" || name == "popd" || len(c.place.dir)+len(target) > maxDirLength:
		c.place = place{dir: unknown}
	default:
		mayFail = c.jail != nil && !c.exists(target)
		c.enterDir(target)
	}
	c.previous, c.entered = &before, c.place
	if mayFail {
		c.mayBeIn(before)
	}
	if name == "pushd" {
		c.dirStack = append(c.dirStack, before)
	}
}

func (c *checker) enterDir(target string) {
	next := place{dir: c.resolve(target)}
	for _, dir := range c.place.others {
		next.others = append(next.others, joinDir(dir, target))
	}
	c.place = next
}

func (c *checker) mayBeIn(p place) {
	for _, dir := range append([]string{p.dir}, p.others...) {
		if dir != c.place.dir && !slices.Contains(c.place.others, dir) {
			c.place.others = append(slices.Clip(c.place.others), dir)
		}
	}
	if len(c.place.others) > maxOtherDirs {
		c.place.others = []string{unknown}
	}
}

// inDirs examines a program that first enters each of dirs, as with git -C.
func (c *checker) inDirs(dirs []string, examine func()) {
	before := c.place
	for _, dir := range dirs {
		if len(c.place.dir)+len(dir) > maxDirLength {
			dir = unknown
		}
		c.enterDir(dir)
	}
	examine()
	c.place = before
}

// workingDir returns $PWD. Only in a jail, where it tells what is lost, is the start taken into it.
func (c *checker) workingDir() string {
	switch {
	case c.jail != nil && !c.remote && len(c.place.others) == 0:
		return c.locate(".")[0]
	case c.jail == nil && path.IsAbs(c.place.dir):
		return c.place.dir
	}
	return unknown
}
