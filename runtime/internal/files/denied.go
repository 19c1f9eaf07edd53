package files

import (
	"path"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/denylist"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// checkInSandbox applies the sandbox's list to a path there, and judges a mounted file by its
// other names too.
func checkInSandbox(p sandbox.Paths, host, list *denylist.List, name string) error {
	if onHost, ok := p.MountedFrom(name); ok {
		if err := host.Check(onHost); err != nil {
			return err
		}
		if err := checkMountedNames(p, list, onHost); err != nil {
			return err
		}
	}
	return list.Check(name)
}

// checkMountedNames refuses a file of this machine that any mount makes a credential in the
// sandbox, as one at /root does of a folder's .aws.
func checkMountedNames(p sandbox.Paths, list *denylist.List, onHost string) error {
	for _, name := range p.MountedAt(onHost) {
		if list.IsCredential(name) {
			return list.Check(name)
		}
	}
	return nil
}

// sandboxList takes the sandbox's word for its real home only to refuse more. This
// machine's secrets are on the list too, since a remote sandbox may share its disk.
func (op *Op) sandboxList(realHome string) *denylist.List {
	if op.located.Location.OnThisMachine() {
		return op.hostList()
	}
	p := op.paths()
	places := denylist.Places{
		Homes:      []string{p.Home},
		OtherHomes: []string{op.policy.Config.UserHome()},
		Profiles:   []string{op.policy.Dirs.Profile, p.Cache},
		Closed:     op.closedDirs(),
		Allowed:    p.MountPoints(),
	}
	if path.IsAbs(realHome) {
		places.OtherHomes = append(places.OtherHomes, realHome)
	}
	return denylist.New(places)
}

// closedDirs returns the managed directory, and the other profiles if this is a named one.
func (op *Op) closedDirs() []string {
	return slices.DeleteFunc(op.policy.GuardedDirs(), func(dir string) bool { return dir == op.policy.Dirs.Profile })
}

func (op *Op) hostPlaces() denylist.Places {
	home, profile := op.policy.Config.UserHome(), op.policy.Dirs.Profile
	places := denylist.Places{
		Homes:    withResolved(home),
		Profiles: withResolved(profile),
		Allowed:  op.allowedRoots(),
		Closed:   withResolved(op.closedDirs()...),
	}
	for _, file := range op.policy.Config.CredentialFiles() {
		places.Closed = append(places.Closed, withResolved(paths.ExpandHome(file, home))...)
	}
	// A secret that is a link, as managers of dotfiles make them, is secret where it leads.
	secrets := slices.Concat(denylist.InHome(paths.Resolve(home)), denylist.InProfile(paths.Resolve(profile)))
	for _, secret := range secrets {
		if resolved := paths.Resolve(secret); resolved != secret {
			places.Closed = append(places.Closed, resolved)
		}
	}
	if p := op.paths(); len(p.Own) > 0 {
		places.OtherHomes, places.Open = withResolved(p.Home), withResolved(p.Own...)
	}
	return places
}

func withResolved(names ...string) (all []string) {
	for _, name := range names {
		if filepath.IsAbs(name) {
			all = append(all, name, paths.Resolve(name))
		}
	}
	return all
}
