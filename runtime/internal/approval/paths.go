package approval

import (
	"path"
	"slices"
	"strings"
)

// absolute returns dir cleaned, or "" if bash would not call it absolute.
func absolute(dir string) string {
	if !path.IsAbs(dir) {
		return ""
	}
	return path.Clean(dir)
}

// cutDir reports whether file, which may hold globs, can be the absolute
// directory dir or lie under it, and returns the part below dir.
func cutDir(file, dir string) (rest string, ok bool) {
	if !path.IsAbs(file) {
		return "", false
	}
	rest = file[1:]
	for name := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		hidden := name[0] == '.' && !strings.HasPrefix(element, ".")
		if element != name && (hidden || len(element) > maxDirLength || !MatchGlob(element, name)) {
			return "", false
		}
	}
	return rest, true
}

func within(file string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		_, ok := cutDir(file, dir)
		return ok
	})
}

// isVital reports whether file is a directory that the machine or the user
// cannot do without, or everything in one.
func (c *checker) isVital(file string) bool {
	for _, dir := range [...]string{
		"/", c.home, "/home", "/Users", "/root", "/etc", "/usr", "/var", "/bin", "/sbin", "/boot", "/lib", "/lib64",
	} {
		if rest, ok := cutDir(file, dir); ok && strings.Trim(rest, "*") == "" {
			return true
		}
	}
	return false
}

func isDisk(file string) bool {
	device, ok := strings.CutPrefix(file, "/dev/")
	return ok && slices.ContainsFunc(
		[]string{"sd", "nvme", "hd", "mmcblk", "vd", "xvd", "disk", "rdisk", "md", "dm-", "mapper/"},
		func(prefix string) bool { return strings.HasPrefix(device, prefix) })
}

func (c *checker) isProtected(file string) bool {
	if isInJailsOwnDir(file) {
		return false
	}
	return slices.ContainsFunc(c.protected, func(dir string) bool {
		// A path with an unknown start may well begin in the home.
		inHome, ok := strings.CutPrefix(dir, c.home+"/.")
		return within(file, dir) || ok && !path.IsAbs(file) && strings.Contains("/"+file+"/", "/."+inHome+"/")
	})
}

// isInJailsOwnDir reports whether a file is in a jail's $HOME or $TMPDIR, which the profile holds.
func isInJailsOwnDir(file string) bool {
	_, rest, _ := strings.Cut(file, "/hermbox/sandboxes/")
	parts := strings.SplitN(rest, "/", 3)
	return len(parts) == 3 && oneOf(parts[1], "home tmp") && !strings.Contains(file, unknown)
}

func holdsCredentials(file string) bool {
	name := path.Base(file)
	if variant, ok := strings.CutPrefix(name, ".env."); ok {
		return !oneOf(variant, "example sample template dist")
	}
	return oneOf(name, ".env .netrc .pgpass .npmrc .pypirc .git-credentials") ||
		slices.ContainsFunc(strings.Split(file, "/"),
			func(element string) bool { return oneOf(element, ".ssh .aws .gnupg") })
}

func isSensitive(file string) bool {
	const names = "config.yaml .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile"
	return within(file, "/etc", "/private/etc", "/boot") || holdsCredentials(file) || oneOf(path.Base(file), names)
}

func (c *checker) isProjectsConfig(file string) bool {
	return c.pathsKnown && path.Base(file) == "config.yaml" && !isSensitive(path.Dir(file)) &&
		!strings.Contains(file, ".hermes/")
}

// change examines files that a command edits, moves or deletes.
func (c *checker) change(files ...string) {
	for _, file := range files {
		resolved := c.resolve(file)
		c.flagIf(c.isProtected(resolved), rulePolicy)
		if isSensitive(resolved) && !c.isProjectsConfig(resolved) {
			c.flag(ruleSensitiveWrite)
			c.lose(Loss{Kind: LoseSettings, Follow: true, Dangerous: true}, file)
		}
	}
}

// replace examines files that a command gives other contents.
func (c *checker) replace(files ...string) {
	c.change(files...)
	c.lose(Loss{Kind: LoseFile, Follow: true}, files...)
}

// write examines files that a command writes data into, at their end or from their start.
func (c *checker) write(appends bool, files ...string) {
	for _, file := range files {
		c.flagIf(isDisk(c.resolve(file)), ruleWriteDevice)
	}
	if appends {
		c.change(files...)
	} else {
		c.replace(files...)
	}
}

func (c *checker) overwrite(files ...string) { c.write(false, files...) }

// read notes a file whose contents may reach a later upload.
func (c *checker) read(file string) {
	c.readSecret = c.readSecret || c.isSecret(file)
}

func (c *checker) isSecret(file string) bool {
	file = c.resolve(file)
	return (holdsCredentials(file) || c.isProtected(file)) && !strings.HasSuffix(file, ".pub")
}

// An origin says what an earlier part of the command did to a file.
type origin int

const (
	madeExecutable origin = 1 << iota
	downloaded
)

func (c *checker) markFresh(how origin, files []string) {
	for _, file := range files {
		if !strings.HasPrefix(file, "/dev/") {
			c.fresh[c.resolve(file)] |= how
		}
	}
}

// runFile examines a file that is run as a program or a script.
func (c *checker) runFile(file string) {
	how := c.fresh[c.resolve(file)]
	c.flagIf(how != 0, ruleNewProgram)
	if how&downloaded != 0 {
		c.runUnseen(ruleNewProgram)
	}
}
