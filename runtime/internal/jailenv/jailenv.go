// Package jailenv works out how much of the user's own set-up a jail is given: the tools on
// their PATH, git's and package managers' settings, and the variables of a login.
//
// Toolchains are opened in place, read-only, part by part. Settings are copied into the jail's
// home, and only those on an allow-list. Nothing is taken from a place that commands can write.
//
// Credentials are recognised by the names of files and settings, and by the shapes of values.
// One that is compiled into a program, or kept among a toolchain's libraries, is not found.
//
// The home and shared folders such as ~/.config are never opened whole. Of another project's folder on PATH, only
// programs are opened, and no sources. A setting that a command has changed in the jail's home keeps its value, and
// the others follow the user's. Cargo's registry is shared only without a network, and its git dependencies never
// are.
package jailenv

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
)

// Inputs describe a user and one jail. Paths are absolute.
type Inputs struct {
	// Home is the user's home, and Environ the environment that hermbox was launched in.
	Home    string
	Environ []string
	// IsSecret reports whether text holds a secret that hermbox knows. It may be nil. Secrets changes with those.
	IsSecret func(text string) bool
	Secrets  string

	// Read and Write are what the jail is given in any case. They hold no links.
	Read, Write []string
	// Guarded directories are never opened.
	Guarded []string
	// GitDir is the workspace's repository, which need not exist.
	GitDir string
	// Network is set if commands may reach any host. Otherwise Hosts has the rules that allow some.
	Network bool
	Hosts   []string
	// Full is set for a jail that has a /tmp and an /etc/passwd of its own.
	Full bool

	// JailHome and JailTemp are the jail's private directories, as commands name them.
	// JailHome has the same path outside.
	JailHome, JailTemp string
	// Record is a file that commands cannot reach, where the result is kept between runs.
	Record string
}

// An Env is what a jail is given. It is shared, and must not be changed.
type Env struct {
	// Read holds the paths to open read-only, and Hidden those to close although Read or a
	// system directory holds them. They exist and hold no links.
	Read   []string `json:"read,omitempty"`
	Hidden []string `json:"hidden,omitempty"`
	// Links are those on the way to the paths of Read.
	Links []string `json:"links,omitempty"`
	// Vars are NAME=value, sorted.
	Vars []string `json:"vars"`
	// Notices name what the user has set up and the jail is not given.
	Notices []string `json:"notices,omitempty"`
}

// A survey is one pass over the user's set-up.
type survey struct {
	in       Inputs
	home     string // without links
	launched map[string]string
	asked    []string // the variables that it has looked up there
	disk     *disk
	places   places

	read, hidden, links, notices []string
	vars                         map[string]string
	// done keeps work from being repeated, and links from leading in a circle.
	done map[task]bool
	// searched is the user's PATH, without links and without what commands can write.
	searched   []string
	toolStamps []stamp
	contents   contents
}

// A task is the opening of a path in some role.
type task struct{ role, path string }

func newSurvey(in Inputs) *survey {
	s := &survey{
		in: in, home: paths.Resolve(in.Home), disk: newDisk(in.Write),
		launched: map[string]string{}, vars: map[string]string{}, done: map[task]bool{},
		contents: contents{Files: map[string]file{}, Links: map[string]string{}},
	}
	for _, entry := range in.Environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			s.launched[name] = value
		}
	}
	s.places = s.findPlaces()
	return s
}

// run returns what the jail is given, and leaves what its home should hold in s.contents.
func (s *survey) run() Env {
	s.openTools()
	s.passVariables()
	s.setLogin()
	s.toolStamps = s.disk.takeStamps()
	s.copyGit()
	s.copyRegistries()
	s.copyGo()
	s.copyMaven()
	s.copyGradleScripts()
	for _, path := range s.disk.unchecked {
		if !s.inSystem(path) {
			s.hide(path)
		}
	}

	env := Env{Read: outermost(s.read), Hidden: outermost(s.hidden), Notices: s.notices}
	env.Links = slices.DeleteFunc(outermost(s.links), s.readable)
	env.Read = slices.DeleteFunc(env.Read, func(path string) bool { return paths.WithinAny(path, env.Hidden) })
	for _, name := range slices.Sorted(maps.Keys(s.vars)) {
		env.Vars = append(env.Vars, name+"="+s.vars[name])
	}
	return env
}

func (s *survey) getenv(name string) string {
	if !slices.Contains(s.asked, name) {
		s.asked = append(s.asked, name)
	}
	return s.launched[name]
}

func (s *survey) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.notices, text) {
		s.notices = append(s.notices, text)
	}
}

// reaches reports whether commands may reach a host without asking.
func (s *survey) reaches(host string) bool {
	return s.in.Network || slices.ContainsFunc(s.in.Hosts, func(text string) bool {
		rule, err := egress.ParseRule(text)
		return err == nil && slices.ContainsFunc(rule.Ports(), func(port int) bool { return rule.Matches(host, port) })
	})
}

var xdgDefaults = map[string]string{"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share"}

// expand completes a path that starts with ~ or with a $VARIABLE. It returns "" if the
// variable is not set, or the path is not absolute.
func (s *survey) expand(path string) string {
	if after, ok := strings.CutPrefix(path, "$"); ok {
		name, rest, _ := strings.Cut(after, "/")
		dir := s.getenv(name)
		if dir == "" {
			dir = xdgDefaults[name]
		}
		if dir == "" {
			return ""
		}
		path = filepath.Join(dir, rest)
	}
	if path = paths.ExpandHome(path, s.in.Home); !filepath.IsAbs(path) {
		return ""
	}
	return filepath.Clean(path)
}

// first returns the first of the choices, separated by |, that [survey.expand] can complete.
func (s *survey) first(choices string) string {
	for choice := range strings.SplitSeq(choices, "|") {
		if path := s.expand(choice); path != "" {
			return path
		}
	}
	return ""
}

// outermost returns the paths that lie in no other, sorted.
func outermost(all []string) (kept []string) {
	for _, path := range slices.Sorted(slices.Values(all)) {
		if !paths.WithinAny(path, kept) {
			kept = append(kept, path)
		}
	}
	return kept
}

// matches reports whether a name fits one of the patterns, which are separated by spaces. In
// them * stands for any text.
func matches(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if fits(pattern, name) {
			return true
		}
	}
	return false
}

func fits(pattern, name string) bool {
	before, after, found := strings.Cut(pattern, "*")
	if !found {
		return pattern == name
	}
	rest, ok := strings.CutPrefix(name, before)
	for i := 0; ok && i <= len(rest); i++ {
		if fits(after, rest[i:]) {
			return true
		}
	}
	return false
}
