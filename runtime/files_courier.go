package runtime

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/denylist"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// A courier moves one call's files, and decides which may move.
type courier struct {
	*Session
	*target
	options      FileOptions
	host         transfer.Host
	sandbox      transfer.Sandbox
	allowedRoots func() []string
	// hostList judges paths on this machine.
	hostList func() *denylist.List
	// sandboxList judges the sandbox's, once one has been resolved there.
	sandboxList *denylist.List
	leave       func() // set while the sandbox is in use
}

func (s *Session) newCourier(t *target, options FileOptions) *courier {
	c := &courier{Session: s, target: t, options: options, host: t.thisMachine(), sandbox: s.runtime.farEnd(t)}
	c.allowedRoots = sync.OnceValue(c.findAllowedRoots)
	c.hostList = sync.OnceValue(func() *denylist.List { return denylist.New(c.hostPlaces()) })
	return c
}

func (t *target) thisMachine() transfer.Host {
	shared := slices.Clone(t.sandbox.Access.Write)
	for _, mount := range t.plan.Mounts {
		if mount.Writable {
			shared = append(shared, paths.Resolve(mount.Host))
		}
	}
	return transfer.Host{Shared: shared}
}

// farEnd runs transfers with nothing of a session's, and on this machine with only the
// system's tools, so that nothing which an agent has made can stand in for one.
func (r *Runtime) farEnd(t *target) transfer.Sandbox {
	return transfer.Sandbox{Run: func(ctx context.Context, call shell.Call) (shell.Outcome, error) {
		call.Dir = "/"
		if t.onThisMachine() {
			call.Env = []string{"PATH=" + shell.SystemPath, "HOME=" + t.sandboxHome()}
		}
		return r.runInSandbox(ctx, t, call)
	}}
}

// enter makes the sandbox ready. A file on this machine never needs it.
func (c *courier) enter(ctx context.Context) (err error) {
	if c.leave == nil {
		c.leave, err = c.runtime.useSandbox(ctx, c.target)
	}
	return err
}

func (c *courier) release() {
	if c.leave != nil {
		c.leave()
	}
}

// sandboxHome returns the home of the sandbox's user, or "" if it is unknown.
func (t *target) sandboxHome() string {
	if t.confined {
		home, _ := privateDirs(t.sandbox)
		return home
	}
	if t.onThisMachine() {
		return t.config.UserHome()
	}
	if home := cmp.Or(t.config.String(keyRemoteHome), t.record.Home); path.IsAbs(home) && path.Clean(home) != "/" {
		return path.Clean(home)
	}
	return ""
}

// expandHome replaces a leading ~, if there is a home to put there.
func expandHome(name, home string) string {
	if home != "" && (name == "~" || strings.HasPrefix(name, "~/")) {
		return home + name[1:]
	}
	return name
}

func checkPath(name string) error {
	switch {
	case name == "":
		return abi.Errorf(abi.Invalid, "the path is empty").WithHint("name a file")
	case len(name) > transfer.MaxPath:
		return abi.Errorf(abi.Invalid, "the path is longer than %d bytes", transfer.MaxPath).WithHint("use a shorter one")
	case strings.Contains(name, "\x00"):
		return abi.Errorf(abi.Invalid, "the path holds a zero byte").WithHint("no file has such a name")
	}
	return nil
}

// absolute makes the sandbox ready, and returns a path in it that starts with / or ~.
func (c *courier) absolute(ctx context.Context, name string) (string, error) {
	if err := checkPath(name); err != nil {
		return "", err
	}
	if err := c.checkNoSecret("the path", name); err != nil {
		return "", err
	}
	if err := c.enter(ctx); err != nil {
		return "", err
	}
	if !path.IsAbs(expandHome(name, "/")) {
		e := execution{Session: c.Session, target: c.target, command: Command{FromLaunchDir: c.options.FromLaunchDir}}
		session, err := e.loadState()
		if err != nil {
			return "", err
		}
		dir := cmp.Or(e.startDir(string(session.Shell.Dir)).dir, "~")
		if !path.IsAbs(expandHome(dir, "/")) {
			return "", abi.Errorf(abi.Invalid, "%q is relative, and the session has no directory yet", name).WithHint("start it with / or ~/")
		}
		name = dir + "/" + name
	}
	return expandHome(name, c.sandboxHome()), nil
}

// look resolves a path in the sandbox.
func (c *courier) look(ctx context.Context, name string) (transfer.Entry, error) {
	name, err := c.absolute(ctx, name)
	if err != nil {
		return transfer.Entry{}, err
	}
	e, _, err := c.sandbox.Look(ctx, name)
	return e, err
}

// lookAllowed is look for a path that must pass the denylist, both as it is written and
// as it resolves.
func (c *courier) lookAllowed(ctx context.Context, name string) (transfer.Entry, error) {
	name, err := c.absolute(ctx, name)
	if err != nil {
		return transfer.Entry{}, err
	}
	c.sandboxList = c.listForSandbox("")
	if err := c.checkInSandbox(name); err != nil {
		return transfer.Entry{}, err
	}
	e, realHome, err := c.sandbox.Look(ctx, name)
	if err == nil {
		c.sandboxList = c.listForSandbox(realHome)
		err = c.checkInSandbox(e.Path)
	}
	if err != nil {
		return transfer.Entry{}, err
	}
	return e, nil
}

// lookForWriting applies the denylist unless a command could write there unasked.
func (c *courier) lookForWriting(ctx context.Context, name string) (transfer.Entry, error) {
	if c.flags.SkipContainerGuards {
		return c.look(ctx, name)
	}
	return c.lookAllowed(ctx, name)
}

// checkInSandbox also judges a mounted file by its other names.
func (c *courier) checkInSandbox(name string) error {
	if onHost, ok := c.mountedFrom(name); ok {
		if err := c.hostList().Check(onHost); err != nil {
			return err
		}
		if err := c.checkMountedNames(c.sandboxList, onHost); err != nil {
			return err
		}
	}
	return c.sandboxList.Check(name)
}

// checkMountedNames refuses a file of this machine that any mount makes a credential in the
// sandbox, as one at /root does of a folder's .aws.
func (c *courier) checkMountedNames(inSandbox *denylist.List, onHost string) error {
	for _, name := range c.mountedAt(onHost) {
		if inSandbox.IsCredential(name) {
			return inSandbox.Check(name)
		}
	}
	return nil
}

// mountedAt returns the paths in the sandbox at which a resolved path of this machine is mounted.
func (t *target) mountedAt(onHost string) (names []string) {
	for _, mount := range t.plan.Mounts {
		if rest, ok := below(onHost, paths.Resolve(mount.Host)); ok {
			names = append(names, path.Join(mount.Sandbox, rest))
		}
	}
	return names
}

// mountedFrom returns the path on this machine that a path in the sandbox is mounted from.
func (t *target) mountedFrom(name string) (onHost string, ok bool) {
	name, longest := path.Clean(name), -1
	for _, mount := range t.plan.Mounts {
		if paths.Within(name, mount.Sandbox) && len(mount.Sandbox) > longest {
			onHost, longest = filepath.Join(paths.Resolve(mount.Host), name[len(mount.Sandbox):]), len(mount.Sandbox)
		}
	}
	return onHost, longest >= 0
}

// listForSandbox takes the sandbox's word for its real home only to refuse more. This
// machine's secrets are on the list too, since a remote sandbox may share its disk.
func (c *courier) listForSandbox(realHome string) *denylist.List {
	if c.onThisMachine() {
		return c.hostList()
	}
	places := denylist.Places{
		Homes: []string{c.sandboxHome()}, OtherHomes: []string{c.config.UserHome()},
		Profiles: []string{c.runtime.profile, c.cacheBase()}, Closed: c.closedDirs(),
	}
	if path.IsAbs(realHome) {
		places.OtherHomes = append(places.OtherHomes, realHome)
	}
	for _, mount := range c.plan.Mounts {
		places.Allowed = append(places.Allowed, mount.Sandbox)
	}
	return denylist.New(places)
}

// closedDirs returns the managed directory, and the other profiles if this is a named one.
func (c *courier) closedDirs() []string {
	return slices.DeleteFunc(c.runtime.guardedDirs(c.policy), func(dir string) bool { return dir == c.runtime.profile })
}

func (c *courier) hostPlaces() denylist.Places {
	home, profile := c.config.UserHome(), c.runtime.profile
	places := denylist.Places{
		Homes: withResolved(home), Profiles: withResolved(profile), Allowed: c.allowedRoots(),
		Closed: withResolved(append(c.closedDirs(), expandHome(c.config.String("terminal.ssh_key"), home))...),
	}
	// A secret that is a link, as managers of dotfiles make them, is secret where it leads.
	for _, secret := range slices.Concat(denylist.InHome(paths.Resolve(home)), denylist.InProfile(paths.Resolve(profile))) {
		if resolved := paths.Resolve(secret); resolved != secret {
			places.Closed = append(places.Closed, resolved)
		}
	}
	if c.confined {
		private, temp := privateDirs(c.target.sandbox)
		places.OtherHomes, places.Open = withResolved(private), withResolved(private, temp)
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

// lookOnHost resolves a path on this machine that must pass the denylist, both as it is
// written and as it resolves.
func (c *courier) lookOnHost(name string) (transfer.Entry, error) {
	if err := c.hostList().Check(name); err != nil {
		return transfer.Entry{}, err
	}
	e, err := c.host.Look(name)
	if err != nil {
		return e, err
	}
	return e, c.hostList().Check(e.Path)
}
