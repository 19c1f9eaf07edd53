package files

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/denylist"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

func checkPath(name string) error {
	switch {
	case name == "":
		return abi.Errorf(abi.Invalid, "the path is empty").WithHint("name a file")
	case len(name) > transfer.MaxPath:
		return abi.Errorf(abi.Invalid, "the path is longer than %d bytes", transfer.MaxPath).
			WithHint("use a shorter one")
	case strings.Contains(name, "\x00"):
		return abi.Errorf(abi.Invalid, "the path holds a zero byte").WithHint("no file has such a name")
	}
	return nil
}

// absolute makes the sandbox ready, and returns a path in it that starts with / or ~.
func (op *Op) absolute(ctx context.Context, name string) (string, error) {
	if err := checkPath(name); err != nil {
		return "", err
	}
	if err := op.located.CheckNoSecret("the path", name); err != nil {
		return "", err
	}
	if err := op.enter(ctx); err != nil {
		return "", err
	}
	if sandbox.IsRooted(name) {
		return op.paths().Expand(name), nil
	}
	session, err := op.sandboxes.LoadSession(op.target(), op.notices)
	if err != nil {
		return "", err
	}
	choice := sandbox.DirChoice{FromLaunchDir: op.options.FromLaunchDir}
	dir := cmp.Or(op.target().StartDir(choice, string(session.Shell.Dir), op.notices).Dir, "~")
	if !sandbox.IsRooted(dir) {
		return "", abi.Errorf(abi.Invalid, "%q is relative, and the session has no directory yet", name).
			WithHint("start it with / or ~/")
	}
	return op.paths().Expand(dir + "/" + name), nil
}

// absoluteOnHost does not clean the path, since .. after a link is not the link's folder.
func (op *Op) absoluteOnHost(name string) string {
	if name = paths.ExpandHome(name, op.policy.Config.UserHome()); filepath.IsAbs(name) {
		return name
	}
	return op.policy.Dirs.Launch + string(filepath.Separator) + name
}

// look resolves a path in the sandbox.
func (op *Op) look(ctx context.Context, name string) (transfer.Entry, error) {
	name, err := op.absolute(ctx, name)
	if err != nil {
		return transfer.Entry{}, err
	}
	e, _, err := op.sandboxFiles.Look(ctx, name)
	return e, err
}

// lookAllowed is look for a path that must pass the denylist, both as it is written and as it
// resolves. It also returns the list, for what lies below a folder.
func (op *Op) lookAllowed(ctx context.Context, name string) (transfer.Entry, *denylist.List, error) {
	return op.lookChecked(ctx, name, func(list *denylist.List) *denylist.List { return list })
}

// lookChecked is lookAllowed with each list as adapt returns it.
func (op *Op) lookChecked(
	ctx context.Context, name string, adapt func(*denylist.List) *denylist.List,
) (transfer.Entry, *denylist.List, error) {
	name, err := op.absolute(ctx, name)
	if err != nil {
		return transfer.Entry{}, nil, err
	}
	host := adapt(op.hostList())
	if err := checkInSandbox(op.paths(), host, adapt(op.sandboxList("")), name); err != nil {
		return transfer.Entry{}, nil, err
	}
	e, realHome, err := op.sandboxFiles.Look(ctx, name)
	if err != nil {
		return transfer.Entry{}, nil, err
	}
	list := adapt(op.sandboxList(realHome))
	if err := checkInSandbox(op.paths(), host, list, e.Path); err != nil {
		return transfer.Entry{}, nil, err
	}
	return e, list, nil
}

// lookOnHost resolves a path on this machine that must pass the denylist, both as it is
// written and as it resolves.
func (op *Op) lookOnHost(name string) (transfer.Entry, error) {
	if err := op.hostList().Check(name); err != nil {
		return transfer.Entry{}, err
	}
	e, err := op.hostFiles.Look(name)
	if err != nil {
		return e, err
	}
	return e, op.hostList().Check(e.Path)
}

// namesFolder reports whether a path can only mean a folder.
func namesFolder(name string) bool {
	return strings.HasSuffix(filepath.ToSlash(name), "/") || lastName(name) == ""
}

// lastName returns what a copy of name is called, or "" if the path does not say.
func lastName(name string) string {
	base := path.Base(paths.ExpandHome(filepath.ToSlash(name), "/"))
	if base == "." || base == ".." || base == "/" {
		return ""
	}
	return base
}
