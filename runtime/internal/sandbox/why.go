package sandbox

import (
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// A PathAccess says what commands may do with a path, and why.
type PathAccess struct {
	// Path is absolute.
	Path        string
	Read, Write bool
	// WhyRead and WhyWrite each give the reason, and for a no, the setting that would allow it.
	WhyRead, WhyWrite string
}

// Why explains a path that a command would use, if it started in dir.
func (t Target) Why(name, dir string) PathAccess {
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	name = filepath.Clean(name)
	switch t.Location {
	case Unconfined:
		return sameAccess(name, true, t.Name+" is unconfined, so only the file's own permissions apply")
	case Jail:
		return t.whyInJail(name)
	}
	resolved := paths.Resolve(name)
	for _, mount := range t.Plan.Mounts {
		if rest, ok := Below(resolved, paths.Resolve(mount.Host)); ok {
			access := sameAccess(name, true, "it is mounted at "+path.Join(mount.Sandbox, rest))
			if !mount.Writable {
				access.Write, access.WhyWrite = false, access.WhyRead+", read-only"
			}
			return access
		}
	}
	return sameAccess(name, false,
		"commands on "+t.Name+" do not see this machine's files; `hermbox files put` copies one there")
}

func sameAccess(name string, allowed bool, why string) PathAccess {
	return PathAccess{Path: name, Read: allowed, Write: allowed, WhyRead: why, WhyWrite: why}
}

func (t Target) whyInJail(name string) PathAccess {
	access, kind := t.Spec.Access, t.Paths().jailKind()
	m := t.Backend.Manifest()
	readKey, writeKey := m.Key(manifest.ConfinedRead), m.Key(manifest.ConfinedWrite)

	verdict, resolved := confine.Judge(access, kind, name), paths.Resolve(name)
	if verdict.Rule == confine.RulePrivate {
		if _, err := os.Lstat(confine.HostPath(access, kind, name)); err != nil && name != verdict.Path &&
			exists(name) {
			// The file that is meant is the host's.
			return t.closedPath(name, "the jail has a "+verdict.Path+" of its own")
		}
		return sameAccess(name, true, "the jail has a "+verdict.Path+" of its own")
	}
	// A full jail has a link in a closed directory only if it leads to something that was granted.
	linkIsAbsent := kind == confine.Full && verdict.Rule == confine.RuleHidden && !paths.WithinAny(name, access.Links)
	if verdict.Rule != confine.RuleDenied && !linkIsAbsent {
		verdict = confine.Judge(access, kind, resolved)
	}

	result := PathAccess{Path: name, Read: verdict.Read, Write: verdict.Write}
	switch verdict.Rule {
	case confine.RuleWrite, confine.RuleReadOnly:
		result.WhyRead = t.whyWritable(resolved, writeKey)
		result.WhyWrite = result.WhyRead
		if reason, protected := t.WhyProtected(resolved); protected {
			result.Write = false
			result.WhyWrite = fmt.Sprintf("it is protected: %s; %s", reason, t.howToAllow(writeKey))
		}
	case confine.RuleDevice, confine.RulePrivate:
		return sameAccess(name, true, "every jail has it")
	case confine.RuleSystem, confine.RuleRead:
		result.WhyRead = "it is one of the system's files"
		if verdict.Rule == confine.RuleRead {
			result.WhyRead = fmt.Sprintf("%s is one of the user's tools, or is in %s", verdict.Path, readKey)
		}
		result.WhyWrite = "it is read-only in the jail; " + t.howToAllow(writeKey)
	case confine.RuleDenied:
		return sameAccess(name, false, m.Key(manifest.ConfinedHide)+" hides it; only the user can change that")
	case confine.RuleCredential:
		return t.closedPath(name, "it may hold a credential")
	default:
		return t.closedPath(name, "it is outside the workspace")
	}
	return result
}

func (t Target) whyWritable(resolved, writeKey string) string {
	switch access := t.Spec.Access; {
	case paths.WithinAny(resolved, access.Workspace):
		return "it is in the workspace"
	case paths.WithinAny(resolved, []string{access.Home, access.Temp}):
		return "it is in the jail's own home or temporary directory"
	}
	return "it is in " + writeKey
}

// closedPath explains a path that a jail can neither read nor write.
func (t Target) closedPath(name, why string) PathAccess {
	m := t.Backend.Manifest()
	access := PathAccess{
		Path:     name,
		WhyRead:  why + "; " + t.howToAllow(m.Key(manifest.ConfinedRead)),
		WhyWrite: why + "; " + t.howToAllow(m.Key(manifest.ConfinedWrite)),
	}
	const never = "it is in, or holds, a directory with secrets or policy, and no setting opens those"
	guarded, resolved := t.Policy.GuardedDirs(), paths.Resolve(name)
	if !workspace.MayOpen(resolved, guarded, false) {
		access.WhyRead = never
	}
	if !workspace.MayOpen(resolved, guarded, true) {
		access.WhyWrite = never
	}
	return access
}

func (t Target) howToAllow(key string) string {
	if t.Policy.Config.Pinned(key) {
		return "only the administrator can allow it, in " + key
	}
	return "the user can allow it by adding it to " + key
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// WhyProtected says whether a path in a jail's workspace is one that would run outside, and why.
func (t Target) WhyProtected(resolved string) (reason string, protected bool) {
	if t.Location != Jail {
		return "", false
	}
	return protect.Why(protect.ScopeOf(t.Spec.Access), resolved)
}
