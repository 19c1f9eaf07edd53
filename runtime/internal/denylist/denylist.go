// Package denylist knows the paths that never leave a machine as a file: credentials,
// hermbox's own state, and the system's directories.
//
// It judges names, and touches no file. It does not stop a command that can read a
// secret from copying it to another name.
package denylist

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/credential"
)

// Places are the absolute paths on which a list depends. Give each as it is written, and
// as it is with its links resolved.
type Places struct {
	// Homes are the homes of the user whose files are judged. With none, what is secret
	// in a home is secret at any depth, and /root is closed.
	Homes []string
	// OtherHomes have their credentials refused too, but open nothing.
	OtherHomes []string
	// Profiles have the files of [InProfile] refused.
	Profiles []string
	// Closed paths are refused with all that they hold, except the Open paths and Profiles
	// that lie deeper.
	Closed []string
	// Open paths are exempt from the system directory or Closed path that holds them, but
	// not from the rules for credentials.
	Open []string
	// Allowed paths are exempt only from the system directory that holds them.
	Allowed []string
}

// A List judges paths.
type List struct {
	homes, profiles, secrets, closed, open, allowed []string

	writing bool
}

// New returns the list for the given places.
func New(p Places) *List {
	l := &List{
		homes: folded(p.Homes), profiles: folded(p.Profiles),
		closed: folded(p.Closed), open: folded(p.Open), allowed: folded(p.Allowed),
	}
	for _, home := range folded(slices.Concat(p.Homes, p.OtherHomes)) {
		l.secrets = append(l.secrets, folded(InHome(home))...)
		l.profiles = append(l.profiles, path.Join(home, ".hermes"))
	}
	return l
}

// ForWriting returns the list for a write that approval judges. It admits a project's .env and its
// like, since writing one gives nothing away.
func (l *List) ForWriting() *List {
	list := *l
	list.writing = true
	return &list
}

// Check returns an [abi.Denied] error for a path that is on the list. The path starts
// with / or ~/. Letter case is ignored, as some file systems ignore it.
func (l *List) Check(name string) error {
	switch p := fold(name); {
	case l.isCredential(p):
		return abi.Errorf(abi.Denied, "%q is where credentials or policy are kept", name).
			WithHint("such files are never transferred; say what is needed from it, without its secrets")
	case l.isSystem(p):
		return abi.Errorf(abi.Denied, "%q is in a system directory", name).
			WithHint("save what is to be sent in the working directory")
	}
	return nil
}

// IsCredential is [List.Check] without the system directories, in which a profile may lie.
func (l *List) IsCredential(name string) bool { return l.isCredential(fold(name)) }

func (l *List) isCredential(p string) bool {
	if withinAny(p, l.secrets) || slices.ContainsFunc(strings.Split(p, "/"), isSecretName) ||
		!l.writing && credential.IsEnvFile(path.Base(p)) {
		return true
	}
	for _, dir := range l.closed {
		if within(p, dir) && !exempt(p, dir, l.open) && !exempt(p, dir, l.profiles) {
			return true
		}
	}
	for _, profile := range l.profiles {
		if rest, ok := strings.CutPrefix(p, profile+"/"); ok && withinAny(rest, profileSecrets) &&
			!exempt(p, profile, l.open) && !exempt(p, profile, l.profiles) {
			return true
		}
	}
	if len(l.homes) == 0 {
		for i := range len(p) {
			if p[i] == '/' && isHomeSecret(p[i+1:]) {
				return true
			}
		}
	}
	rest, ok := cutUsualHome(p)
	return ok && !withinAny(p, l.profiles) && isHomeSecret(rest)
}

// cutUsualHome returns what follows a directory that is probably somebody's home.
func cutUsualHome(p string) (rest string, ok bool) {
	first, rest, _ := strings.Cut(strings.TrimPrefix(p, "/"), "/")
	if first == "home" || first == "users" {
		_, rest, ok = strings.Cut(rest, "/")
		return rest, ok
	}
	return rest, first == "root" || first == "~"
}

func isHomeSecret(rest string) bool {
	inProfile, ok := strings.CutPrefix(rest, ".hermes/")
	return ok && withinAny(inProfile, profileSecrets) || slices.ContainsFunc(homeSecrets, func(secret string) bool {
		return within(rest, strings.ToLower(secret))
	})
}

func (l *List) isSystem(p string) bool {
	for _, dir := range systemDirs {
		if !within(p, dir) {
			continue
		}
		// Root lives in /root, and services below /var/lib. No other claim to a home counts.
		if dir == "/root" && slices.Contains(l.homes, dir) || (dir == "/root" ||
			dir == "/var/lib") && exempt(p, dir, l.homes) {
			return false
		}
		return dir == "/proc" ||
			!slices.Contains(l.allowed, dir) && !exempt(p, dir, l.allowed) && !exempt(p, dir, l.open)
	}
	return false
}

// exempt reports whether p is in one of the exceptions that lie strictly inside dir.
func exempt(p, dir string, exceptions []string) bool {
	return slices.ContainsFunc(exceptions, func(e string) bool { return e != dir && within(e, dir) && within(p, e) })
}

func within(p, dir string) bool {
	return strings.HasPrefix(p, dir) && (len(p) == len(dir) || p[len(dir)] == '/')
}

func withinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(p, dir) })
}

// fold goes through upper case so that ſ, which macOS takes for s, becomes one.
func fold(p string) string { return strings.ToLower(strings.ToUpper(path.Clean(filepath.ToSlash(p)))) }

func folded(paths []string) (all []string) {
	for _, p := range paths {
		if p != "" {
			all = append(all, fold(p))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
