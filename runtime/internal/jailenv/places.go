package jailenv

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/textfile"
	"github.com/hermbox/hermbox/runtime/internal/denylist"
)

// sharedDirs hold many programs' files, or the user's own. Only single things in them are opened.
const sharedDirs = `~ ~/.config ~/.cache ~/.local ~/.local/share ~/.local/state ~/.local/lib ~/.local/opt ~/.var/app
	~/Desktop ~/Documents ~/Downloads ~/snap
	$XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $XDG_CACHE_HOME $XDG_RUNTIME_DIR $TMPDIR
	/home /media /mnt /root /run /srv /tmp /var/lib /var/tmp`

// projectMarks are found at the top of a project, and not of an installed toolchain.
const projectMarks = `.git .hg .svn .jj .env package.json go.mod Cargo.toml pyproject.toml setup.py Gemfile
	pom.xml build.gradle build.gradle.kts Makefile CMakeLists.txt composer.json`

// places are what no setting of the user's opens by the way.
type places struct {
	// Nothing in a secret place is opened, and no place of either kind is opened whole.
	secret, shared []string
}

func (s *survey) findPlaces() places {
	p := places{secret: []string{"/dev", "/proc", "/sys"}}
	for _, dir := range s.in.Guarded {
		p.secret = append(p.secret, paths.Resolve(dir))
	}
	for _, path := range denylist.InHome(s.home) {
		// Some toolchains live in ~/.config, and git's hooks often do.
		if path != filepath.Join(s.home, ".config") {
			p.secret = append(p.secret, s.withTarget(path)...)
		}
	}
	for dir := range strings.FieldsSeq(sharedDirs) {
		if path := s.expand(dir); path != "" {
			p.shared = append(p.shared, paths.Resolve(path))
		}
	}
	return p
}

// withTarget returns a path, and where it leads if it is a link.
func (s *survey) withTarget(path string) []string {
	if info := s.disk.lstat(path); info == nil {
		return []string{path}
	}
	return []string{path, paths.Resolve(path)}
}

func (p places) isSecret(path string) bool {
	return slices.ContainsFunc(p.secret, func(dir string) bool { return paths.WithinAnyCase(path, dir) })
}

// mayOpen reports whether all that lies under a path could belong to one tool.
func (s *survey) mayOpen(path string) bool {
	holds := func(inner string) bool { return paths.WithinAnyCase(inner, path) }
	return !s.places.isSecret(path) && !slices.ContainsFunc(s.places.secret, holds) &&
		!slices.ContainsFunc(s.places.shared, holds) && !slices.ContainsFunc(s.in.Write, holds)
}

// isProject reports whether a directory is the top of a project.
func (s *survey) isProject(dir string) bool {
	for mark := range strings.FieldsSeq(projectMarks) {
		if s.disk.lstat(filepath.Join(dir, mark)) != nil {
			return true
		}
	}
	return false
}

// projectOf returns the project that a directory is, or the checkout that it lies in, or "". A home
// that is itself a checkout of dotfiles does not count.
func (s *survey) projectOf(dir string) string {
	for top := dir; top != filepath.Dir(top) && !slices.Contains(s.places.shared, top); top = filepath.Dir(top) {
		if s.disk.lstat(filepath.Join(top, ".git")) != nil {
			return top
		}
	}
	if !slices.Contains(s.places.shared, dir) && s.isProject(dir) {
		return dir
	}
	return ""
}

// findNamed finds a directory that a variable or a setting names. It follows no link out of a
// project, since that project's own jail may have made the link.
func (s *survey) findNamed(path string) entry {
	found := s.disk.find(path)
	if !found.isDir() || s.inSystem(found.path) || paths.WithinAny(found.path, s.in.Read) {
		return found
	}
	for _, link := range found.links {
		project := s.projectOf(filepath.Dir(link))
		if project != "" && !paths.Within(found.path, project) {
			s.notice("the link %s is not followed, since it leads out of a project; jail_read opens %s",
				link, found.path)
			return entry{}
		}
	}
	return found
}

// inSystem reports whether every jail can read a path.
func (s *survey) inSystem(path string) bool {
	return confine.InSystem(path) && !paths.Within(path, s.home) && !s.places.isSecret(path)
}

// readable reports whether commands can read all of a path, with what has been opened so far.
func (s *survey) readable(path string) bool {
	return s.inSystem(path) || paths.WithinAny(path, s.read) || paths.WithinAny(path, s.in.Read)
}

// canOpen reports whether something is a file or a directory that is open or may be opened.
func (s *survey) canOpen(found entry) bool {
	return (found.isDir() || found.isFile()) && (s.readable(found.path) || s.mayOpen(found.path))
}

// open lets commands read what [survey.canOpen] allows.
func (s *survey) open(found entry) {
	if !s.canOpen(found) {
		return
	}
	if !s.readable(found.path) {
		s.read = append(s.read, found.path)
	}
	s.links = append(s.links, found.links...)
}

// hide closes a path, unless the operator has named that very one.
func (s *survey) hide(path string) {
	if s.readable(path) && !slices.Contains(s.in.Read, path) {
		s.hidden = append(s.hidden, path)
	}
}

// hideCredentials hides those of the files under root that hold a credential. The others stay,
// since some tools do not start without them.
func (s *survey) hideCredentials(root, patterns string) {
	for _, path := range s.disk.glob(root, patterns) {
		if found := s.disk.find(path); found.isFile() && s.holdsCredential(found) {
			s.hide(found.path)
		}
	}
}

// holdsCredential also reports true for a file that cannot be checked.
func (s *survey) holdsCredential(found entry) bool {
	s.disk.stamp(found.path)
	text, err := textfile.Read(found.path).Text()
	return err != nil || s.mentionsCredential(text)
}

// openNamed opens what a package manager's setting names: certificates, or a directory of packages.
func (s *survey) openNamed(path string) {
	found := s.findNamed(path)
	switch {
	case !found.exists() || s.readable(found.path):
		s.open(found)
	case found.isDir() && !s.isProject(found.path) && s.mayOpen(found.path):
		s.openByHand(found)
	case found.isFile() && s.isCertificate(found) && s.mayOpen(found.path):
		s.open(found)
	default:
		s.notice("%s is named in your settings and is closed in the jail; jail_read opens it", path)
	}
}

func (s *survey) isCertificate(found entry) bool {
	s.disk.stamp(found.path)
	text := s.disk.head(found, 4*textfile.MaxSize)
	return strings.Contains(text, "CERTIFICATE-----") && !strings.Contains(text, "PRIVATE KEY-----")
}

// text returns the contents of one of the user's files of settings, if it can be trusted.
func (s *survey) text(path string) (string, bool) {
	found := s.disk.find(path)
	if found.writable {
		s.notice("%s is not applied in the jail, since commands can change it", path)
	}
	// ~/.npmrc and its like are secret as a whole, and are read here for what is not.
	if !found.isFile() || s.places.isSecret(filepath.Dir(found.path)) {
		return "", false
	}
	s.disk.stamp(found.path)
	text, err := textfile.Read(found.path).Text()
	if err != nil {
		s.notice("%s is not applied in the jail: %v", path, err)
	}
	return text, err == nil
}
