package jailenv

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// systemPath is used where the user's PATH has nothing left. An empty one would mean the
// current directory.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const (
	// binNames are those of directories that hold nothing but programs.
	binNames = "bin .bin sbin shims condabin"
	// packagedDirs are large, and what they link to is in the system's directories too.
	packagedDirs = "/bin /sbin /usr/bin /usr/sbin /nix/store/* /snap/bin"
	// secretNames are hidden in a directory that the user fills by hand.
	secretNames = `.env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass .git .git-credentials .ssh
		credentials credentials.* secrets secrets.* .secrets token .token *.token
		id_rsa id_ecdsa id_ed25519 *.key *.p12`

	// maxSingles bounds the programs that are opened one by one in a directory. Each costs a mount.
	maxSingles = 64
	// maxScript is as much of a script as is searched for a credential.
	maxScript = 64 << 10
)

// installDirs are where tools put programs in any home. The jail's own come before the user's
// on PATH, so that what a command installs is what runs next.
var installDirs = []string{".local/bin", "go/bin", ".cargo/bin", ".bun/bin", ".deno/bin", npmPrefix + "/bin"}

// openTools opens what the user's PATH leads to, and sets the jail's PATH.
func (s *survey) openTools() {
	written := filepath.SplitList(s.getenv("PATH"))
	dirs := make([]entry, len(written))
	for i, dir := range written {
		if !onWindowsDrive(dir) {
			dirs[i] = s.findNamed(paths.ExpandHome(dir, s.in.Home))
		}
		if dirs[i].isDir() {
			s.disk.stamp(dirs[i].path)
			s.searched = append(s.searched, dirs[i].path)
		}
	}
	s.openToolchains()
	for _, dir := range dirs {
		if dir.isDir() {
			s.openPrograms(dir)
		}
	}
	s.vars["PATH"] = strings.Join(s.usablePath(written, dirs), ":")
}

// usablePath leaves out what stays closed. Bash would find a program there, fail to start it,
// and never go on to the system's own.
func (s *survey) usablePath(written []string, dirs []entry) (usable []string) {
	for i, dir := range dirs {
		for _, name := range installDirs {
			if s.expand(written[i]) == filepath.Join(s.in.Home, name) {
				usable = append(usable, filepath.Join(s.in.JailHome, name))
			}
		}
		switch {
		case dir.writable || !filepath.IsAbs(paths.ExpandHome(written[i], s.in.Home)):
			usable = append(usable, written[i]) // it is resolved inside, with the command's own rights
		case !dir.isDir() || !s.hasPrograms(dir.path):
		case s.inSystem(filepath.Clean(written[i])) && s.inSystem(dir.path):
			usable = append(usable, written[i])
		default:
			usable = append(usable, dir.path)
		}
	}
	if len(usable) == 0 {
		usable = filepath.SplitList(systemPath)
	}
	// pip and npm install here when their own prefix is read-only.
	for _, name := range []string{".local/bin", npmPrefix + "/bin"} {
		if dir := filepath.Join(s.in.JailHome, name); !slices.Contains(usable, dir) {
			usable = append(usable, dir)
		}
	}
	return usable
}

// onWindowsDrive reports whether WSL put a directory on PATH. Its programs cannot run in a
// jail, and it is slow to look at.
func onWindowsDrive(dir string) bool {
	rest, ok := strings.CutPrefix(dir, "/mnt/")
	return ok && strings.IndexByte(rest, '/') == 1
}

// onPath returns where the user's PATH has one of the programs, or "".
func (s *survey) onPath(programs string) string {
	for _, dir := range s.searched {
		for name := range strings.FieldsSeq(programs) {
			if path := filepath.Join(dir, name); s.disk.lstat(path) != nil {
				return path
			}
		}
	}
	return ""
}

// openPrograms opens a directory of programs, or else the programs in it, and what they need.
func (s *survey) openPrograms(dir entry) {
	isPackaged := s.inSystem(dir.path) && matches(packagedDirs, dir.path)
	if isPackaged || s.places.isSecret(dir.path) || s.done[task{"programs", dir.path}] {
		return
	}
	s.done[task{"programs", dir.path}] = true
	dir.links = nil // some, such as fnm's, differ in every shell, and PATH does without them
	s.openOwner(dir.path)
	// Unless it belongs to a toolchain, the user has filled it.
	byHand := !s.readable(dir.path)
	// A project's bin may hold its sources.
	if byHand && matches(binNames, filepath.Base(dir.path)) && s.projectOf(filepath.Dir(dir.path)) == "" {
		s.openByHand(dir)
	}

	singles := 0
	for _, child := range s.disk.list(dir) {
		path := filepath.Join(dir.path, child.Name())
		switch {
		case child.Type()&fs.ModeSymlink != 0:
			s.openLinked(path)
		case !byHand || !child.Type().IsRegular():
		case s.readable(dir.path):
			s.openProgram(s.disk.find(path))
		case singles == maxSingles:
			s.notice("only some of the programs in %s run in the jail; jail_read opens them all", dir.path)
		default:
			s.openProgram(s.disk.find(path))
			if s.readable(path) {
				singles++
			}
		}
	}
}

// hasPrograms reports whether commands can run anything in a directory.
func (s *survey) hasPrograms(dir string) bool {
	inside := func(path string) bool { return filepath.Dir(path) == dir }
	return s.readable(dir) || slices.ContainsFunc(s.read, inside) || slices.ContainsFunc(s.links, inside)
}

// openByHand opens a directory that the user fills, less the credentials and the projects directly in it.
func (s *survey) openByHand(dir entry) {
	if !s.canOpen(dir) {
		return
	}
	s.open(dir)
	for _, child := range s.disk.list(dir) {
		path := filepath.Join(dir.path, child.Name())
		switch {
		case child.Type()&fs.ModeSymlink != 0:
		case child.IsDir() && s.isProject(path):
			s.hide(path)
		case s.isProgram(s.disk.find(path)):
		case matches(secretNames, child.Name()) || s.isSecretText(s.disk.find(path)):
			s.hide(path)
		}
	}
}

// isSecretText finds such files as the settings that a script beside them reads.
func (s *survey) isSecretText(file entry) bool {
	const sample = 512
	if !file.isFile() {
		return false
	}
	s.disk.stamp(file.path)
	return !strings.Contains(s.disk.head(file, sample), "\x00") && s.spellsSecret(s.disk.head(file, maxScript))
}

func isExecutable(info fs.FileInfo) bool {
	return info != nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// isProgram does not go by the mode alone, since people run chmod +x on whole directories.
func (s *survey) isProgram(file entry) bool {
	return isExecutable(file.info) && matches("#!* \x7fELF", s.disk.head(file, 4))
}

// openLinked opens the program that a link leads to. Another project's jail may have made the
// link, so it opens nothing but a program and the toolchain around that.
func (s *survey) openLinked(link string) {
	// Homebrew has thousands that lead into what is open already, and each would cost a stamp.
	target, _ := os.Readlink(link) // a plain file has none
	if strings.HasPrefix(target, "../Cellar/") && s.readable(filepath.Join(filepath.Dir(link), target)) {
		return
	}
	program := s.disk.find(link)
	if !isExecutable(program.info) || s.places.isSecret(program.path) {
		return
	}
	if s.readable(program.path) {
		s.links = append(s.links, program.links...)
		return
	}
	s.openProgram(program)
	if s.readable(program.path) {
		s.openOwner(filepath.Dir(program.path))
	}
}

// openProgram opens one file if it is a program, and a script's interpreter.
func (s *survey) openProgram(program entry) {
	if !s.isProgram(program) || !s.canOpen(program) {
		return
	}
	if s.disk.head(program, 2) != "#!" {
		s.open(program)
		return
	}
	s.disk.stamp(program.path)
	script := s.disk.head(program, maxScript)
	if s.spellsSecret(script) && !slices.Contains(s.in.Read, program.path) {
		s.hide(program.path)
		s.notice("%s does not run in the jail, since it holds a credential; jail_read opens it", program.path)
		return
	}
	s.open(program)
	line, _, _ := strings.Cut(strings.TrimPrefix(script, "#!"), "\n")
	if words := strings.Fields(line); len(words) > 0 {
		s.openInterpreter(words[0])
	}
}

// openInterpreter also opens the virtual environment whose python is a link out of it.
func (s *survey) openInterpreter(path string) {
	if s.inSystem(filepath.Clean(path)) || s.done[task{"interpreter", path}] {
		return
	}
	s.done[task{"interpreter", path}] = true
	if dir := s.disk.find(filepath.Dir(path)); dir.isDir() && isExecutable(s.disk.find(path).info) {
		s.openOwner(dir.path)
		s.openLinked(path)
	}
}
