package sandbox

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Paths says where a sandbox's files are, and which of them are this machine's.
type Paths struct {
	// Home is that of the sandbox's user, or "" if it is unknown.
	Home string
	// Temp is the temporary directory of a sandbox on this machine, or "" for the system's.
	Temp string
	// Own has the directories of this machine that are a jail's alone: its home, and its temporary ones.
	Own []string
	// Cache is where the profile's cache belongs in the sandbox, or "" for nowhere.
	Cache string

	location Location
	mounts   []backend.Mount
	access   backend.Access
	dir      string // the sandbox's, on this machine
}

// Paths returns the target's paths. A remote home is known only once the sandbox has been created.
func (t Target) Paths() Paths {
	p := Paths{location: t.Location, mounts: t.Plan.Mounts, access: t.Spec.Access, dir: t.Spec.Dir}
	switch t.Location {
	case Unconfined:
		p.Home, p.Temp = t.Policy.Config.UserHome(), t.Policy.Getenv("TMPDIR")
	case Jail:
		p.Home, p.Temp = jailDirs(t.Spec.Dir)
		p.Own = []string{p.Home, p.Temp, filepath.Join(t.Spec.Dir, "var-tmp")}
	case Elsewhere:
		if home := path.Clean(cmp.Or(t.Policy.Settings.RemoteHome, t.Record.Home)); path.IsAbs(home) && home != "/" {
			p.Home = home
		}
	}
	// On this machine the cache can go only to a jail's home: all else is the user's.
	cache := path.Clean(p.Expand(t.Flags.CachePathBase))
	if IsRooted(cache) && (t.Location == Elsewhere || t.Location == Jail && paths.Within(cache, p.Home)) {
		p.Cache = cache
	}
	return p
}

// IsRooted reports whether a path in a sandbox starts from / or from the home.
func IsRooted(name string) bool { return path.IsAbs(paths.ExpandHome(name, "/")) }

// Expand replaces a leading ~ with the sandbox's home, if that is known.
func (p Paths) Expand(name string) string { return paths.ExpandHome(name, p.Home) }

// ToHost returns the file of this machine that a path in the sandbox names, if it names one.
func (p Paths) ToHost(name string) (onHost string, ok bool) {
	switch name = p.Expand(name); {
	case p.location == Elsewhere:
		return p.MountedFrom(name)
	case p.location == Unconfined || !path.IsAbs(name):
		return name, true
	}
	// The path is not cleaned if it stays as it is, since .. after a link is not the link's folder.
	if onHost = confine.HostPath(p.access, p.jailKind(), path.Clean(name)); onHost == path.Clean(name) {
		return name, true
	}
	return onHost, onHost != ""
}

func (p Paths) jailKind() confine.Kind { return confine.KindOf(p.dir) }

// MountedFrom returns the path on this machine that a path in the sandbox is mounted from.
func (p Paths) MountedFrom(name string) (onHost string, ok bool) {
	name, longest := path.Clean(name), -1
	for _, mount := range p.mounts {
		if paths.Within(name, mount.Sandbox) && len(mount.Sandbox) > longest {
			onHost, longest = filepath.Join(paths.Resolve(mount.Host), name[len(mount.Sandbox):]), len(mount.Sandbox)
		}
	}
	return onHost, longest >= 0
}

// IsMounted reports whether a path in the sandbox lies in a mount.
func (p Paths) IsMounted(name string) bool {
	return slices.ContainsFunc(p.mounts, func(mount backend.Mount) bool { return paths.Within(name, mount.Sandbox) })
}

// ToSandbox returns the path in the sandbox of a file of this machine, if that is another path: the
// file is in a mount, or in a jail's /tmp.
func (p Paths) ToSandbox(onHost string) (name string, ok bool) {
	if rest, ok := Below(onHost, p.Temp); ok && p.location == Jail {
		if back, _ := p.ToHost(path.Join("/tmp", rest)); back == paths.Resolve(onHost) {
			return path.Join("/tmp", rest), true
		}
	}
	for _, mount := range p.mounts {
		if rest, ok := Below(onHost, mount.Host); ok {
			return path.Join(mount.Sandbox, rest), true
		}
	}
	return "", false
}

// MountedAt returns every path in the sandbox at which a resolved path of this machine is mounted.
func (p Paths) MountedAt(onHost string) (names []string) {
	for _, mount := range p.mounts {
		if rest, ok := Below(onHost, paths.Resolve(mount.Host)); ok {
			names = append(names, path.Join(mount.Sandbox, rest))
		}
	}
	return names
}

// MountPoints returns the paths in the sandbox that hold this machine's files.
func (p Paths) MountPoints() (names []string) {
	for _, mount := range p.mounts {
		names = append(names, mount.Sandbox)
	}
	return names
}

// IsGiven reports whether commands were given a path of this machine, as against the system's
// files, which they only happen to read.
func (p Paths) IsGiven(onHost string) bool {
	if p.location == Unconfined {
		return true
	}
	resolved := paths.Resolve(onHost)
	if p.location == Elsewhere {
		return p.MountedAt(resolved) != nil
	}
	if slices.ContainsFunc(p.Own, func(dir string) bool { return paths.Within(resolved, paths.Resolve(dir)) }) {
		return true
	}
	given := paths.WithinAny(resolved, p.access.Write) || paths.WithinAny(resolved, p.access.Read)
	return given && confine.Judge(p.access, p.jailKind(), resolved).Read
}

// IsHidden reports whether the operator has hidden a path of this machine from a jail.
func (p Paths) IsHidden(onHost string) bool {
	return len(p.access.Denied) > 0 && confine.Judge(p.access, p.jailKind(), onHost).Rule == confine.RuleDenied
}

// Writable returns this machine's directories, with no links in their paths, in which a confined
// or remote command could plant a link.
func (p Paths) Writable() []string {
	dirs := slices.Clone(p.access.Write)
	for _, dir := range p.Own {
		dirs = append(dirs, paths.Resolve(dir))
	}
	for _, mount := range p.mounts {
		if mount.Writable {
			dirs = append(dirs, paths.Resolve(mount.Host))
		}
	}
	return dirs
}

// Below returns the path of name from dir, with slashes.
func Below(name, dir string) (string, bool) {
	name, dir = filepath.Clean(name), filepath.Clean(dir)
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(name, dir)), "/"), paths.Within(name, dir)
}

// DirForRemoteFiles returns where to record what was put in the sandbox. A remote machine keeps
// its files when the sandbox on it is purged, so its record must outlast that too.
func (t Target) DirForRemoteFiles() string {
	if t.Flags.IsRemote && !t.Flags.IsContainer && !t.Flags.SessionIsolatedWhenNonpersistent {
		return filepath.Join(t.Policy.Dirs.State("synced"), digest(t.Name, t.Plan.Place, t.Plan.Identity))
	}
	return t.Spec.Dir
}
