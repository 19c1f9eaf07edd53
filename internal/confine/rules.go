package confine

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A Rule is a reason why a path is open or closed.
type Rule string

// The rules. The last five are named after their lists in [backend.Access].
const (
	RuleNone       Rule = "none"       // nothing opens the path
	RuleSystem     Rule = "system"     // the system's files can be read
	RuleCredential Rule = "credential" // but for those that may hold a secret
	RuleDevice     Rule = "device"     // a harmless device
	RulePrivate    Rule = "private"    // a full jail has its own, such as /tmp

	RuleRead     Rule = "read"
	RuleWrite    Rule = "write"
	RuleHidden   Rule = "hidden"
	RuleDenied   Rule = "denied"
	RuleReadOnly Rule = "read-only"
)

// A Verdict says what a command may do with a path, as far as the jail is concerned.
type Verdict struct {
	Read, Write bool
	Rule        Rule
	// Path is what the rule names: the path itself or a directory above it.
	Path string
}

// Judge says what a command may do with a clean, absolute path that holds no link. It needs no
// running jail and changes nothing. Jails are built from the same rules.
func Judge(access backend.Access, kind Kind, path string) Verdict {
	return newRules(access, kind).judge(path)
}

// HostPath returns the path on this machine of what a command knows by a clean, absolute path.
// It is empty for what only the jail has, such as its /dev/shm.
func HostPath(access backend.Access, kind Kind, path string) string {
	verdict := Judge(access, kind, path)
	if verdict.Rule != RulePrivate {
		return path
	}
	dir := privateDirs(access)[verdict.Path]
	if dir == "" {
		return ""
	}
	return dir + strings.TrimPrefix(path, verdict.Path)
}

// privateDirs maps the directories that a full jail has to itself to where they are on the host, if anywhere.
func privateDirs(access backend.Access) map[string]string {
	dirs := map[string]string{"/dev/shm": "", "/dev/pts": "", "/dev/mqueue": ""}
	if access.Temp != "" {
		dirs["/tmp"], dirs["/var/tmp"] = access.Temp, filepath.Join(filepath.Dir(access.Temp), "var-tmp")
	}
	return dirs
}

// rules are an access and the system's files, as one table in which the deepest path decides.
type rules struct {
	byPath           map[string]Rule
	denied, readOnly []string
}

func newRules(access backend.Access, kind Kind) rules {
	r := rules{byPath: map[string]Rule{}}
	add := func(rule Rule, list ...string) {
		for _, path := range list {
			r.byPath[path] = rule
		}
	}
	granted := slices.Concat(access.Read, access.Write)

	var system []string
	for _, path := range systemPaths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && !paths.WithinAny(resolved, system) {
			system = append(system, resolved)
		}
	}
	add(RuleSystem, system...)
	for _, path := range access.Hidden {
		switch {
		case paths.WithinAny(path, access.Write):
			if kind == Full && !holdsAny(path, granted) {
				add(RuleHidden, path)
			}
		case kind != Full || !isUnused(path, privateDirs(access), granted):
			add(RuleHidden, path)
		}
	}
	add(RuleDevice, devices...)
	add(RuleDevice, "/dev/tty") // a command has no terminal but one that was made for it
	if kind == Full {
		for dir := range privateDirs(access) {
			if paths.WithinAny(dir, access.Write) {
				continue
			}
			add(RulePrivate, dir)
			// The way to a path under the host's /tmp is no part of the jail's own.
			for _, path := range granted {
				if name := nextName(dir, path); name != "" {
					add(RuleNone, filepath.Join(dir, name))
				}
			}
		}
		r.readOnly = access.ReadOnly
	}
	for _, path := range access.Read {
		if !paths.WithinAny(path, access.Write) {
			add(RuleRead, path)
		}
	}
	add(RuleWrite, access.Write...)

	r.denied = resolveDenied(access)
	return r
}

// resolveDenied returns where the denied paths are now. For a link that is two places: the link, and
// what it leads to, unless commands cannot do without that.
func resolveDenied(access backend.Access) (places []string) {
	for _, path := range access.Denied {
		link := filepath.Join(paths.Resolve(filepath.Dir(path)), filepath.Base(path))
		places = append(places, link)
		target := paths.Resolve(link)
		if target != link && !slices.Contains(devices, target) && !holdsAny(target, access.Write) {
			places = append(places, target)
		}
	}
	return places
}

// isUnused reports whether a path of the host lies where a full jail has files of its own instead.
func isUnused(path string, private map[string]string, granted []string) bool {
	for dir := range private {
		if name := nextName(dir, path); name != "" {
			return !holdsAny(filepath.Join(dir, name), granted) && !paths.WithinAny(dir, granted)
		}
	}
	return false
}

func (r rules) judge(path string) Verdict {
	if i := slices.IndexFunc(r.denied, holds(path)); i >= 0 {
		return Verdict{Rule: RuleDenied, Path: r.denied[i]}
	}
	at := path
	for r.byPath[at] == "" && at != filepath.Dir(at) {
		at = filepath.Dir(at)
	}
	switch rule := r.byPath[at]; rule {
	case RuleWrite, RulePrivate, RuleDevice:
		if i := slices.IndexFunc(r.readOnly, holds(path)); i >= 0 {
			return Verdict{Read: true, Rule: RuleReadOnly, Path: r.readOnly[i]}
		}
		return Verdict{Read: true, Write: true, Rule: rule, Path: at}
	case RuleSystem, RuleRead:
		for inner := path; inner != at; inner = filepath.Dir(inner) {
			if isCredential(inner) {
				return Verdict{Rule: RuleCredential, Path: inner}
			}
		}
		return Verdict{Read: true, Rule: rule, Path: at}
	case RuleHidden:
		return Verdict{Rule: rule, Path: at}
	}
	return Verdict{Rule: RuleNone}
}

// list returns, in order, the paths that have one of the rules.
func (r rules) list(wanted ...Rule) (list []string) {
	for path, rule := range r.byPath {
		if slices.Contains(wanted, rule) {
			list = append(list, path)
		}
	}
	slices.Sort(list)
	return list
}

// closed returns the paths that are closed although a directory above them may be open.
func (r rules) closed() []string {
	return slices.Concat(r.list(RuleHidden), r.denied, findCredentials())
}

// holds returns a test for the directories that path is within.
func holds(path string) func(dir string) bool {
	return func(dir string) bool { return paths.Within(path, dir) }
}

// holdsAny reports whether one of list is within dir.
func holdsAny(dir string, list []string) bool {
	return slices.ContainsFunc(list, func(path string) bool { return paths.Within(path, dir) })
}

// nextName returns the entry of dir that is on the way to path, or "" if path is not beneath dir.
func nextName(dir, path string) string {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}
