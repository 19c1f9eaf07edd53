package runtime

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// A Transfer says what [Session.PutFiles] or [Session.GetFiles] did.
type Transfer struct {
	// Path is where the copy is.
	Path  string `json:"path"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
	// Skipped lists what a folder held that was left out.
	Skipped []Skipped `json:"skipped"`
}

// Skipped names an entry of a folder, from that folder, and says why it was not copied.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// admit reports whether an entry of a folder may be copied, and notes why not.
func (t *Transfer) admit(e transfer.Entry, denied error) bool {
	switch {
	case denied != nil:
		return t.skip(e, "it is on the denylist")
	case e.Mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return t.skip(e, "it is a pipe, a socket or a device")
	}
	return true
}

func (t *Transfer) skip(e transfer.Entry, reason string) bool {
	t.Skipped = append(t.Skipped, Skipped{Path: e.Path, Reason: reason})
	return false
}

// PutFiles copies a file or folder on this machine into the sandbox, with its modes. The
// denylist applies to what is read. Never let a model choose from.
//
// As with cp -R, a destination that is a folder gets the copy inside it, and a source that
// ends in /. stands for what it holds. Nothing changes until all of it has arrived. A file
// that is replaced keeps its owner, group, mode and hard links.
func (s *Session) PutFiles(ctx context.Context, from, to string, options FileOptions) (Transfer, error) {
	return s.copyFiles(ctx, "put", from, to, options, (*courier).put)
}

// GetFiles is [Session.PutFiles] in the other direction. Nothing is written outside the
// destination, whatever the sandbox sends. Never let a model choose to.
func (s *Session) GetFiles(ctx context.Context, from, to string, options FileOptions) (Transfer, error) {
	return s.copyFiles(ctx, "get", from, to, options, (*courier).get)
}

func (s *Session) copyFiles(ctx context.Context, action, from, to string, options FileOptions,
	move func(c *courier, ctx context.Context, from, to string, result *Transfer) error,
) (Transfer, error) {
	result := Transfer{Skipped: []Skipped{}}
	if err := s.withFiles(ctx, options, func(ctx context.Context, c *courier) error {
		err := cmp.Or(checkPath(from), checkPath(to))
		if err == nil {
			err = move(c, ctx, from, to, &result)
		}
		c.log(action, from, result.Bytes, err)
		return err
	}); err != nil {
		return Transfer{}, err
	}
	return result, nil
}

func (c *courier) put(ctx context.Context, from, to string, result *Transfer) error {
	source, err := c.lookOnHost(c.absoluteOnHost(from))
	if err != nil {
		return err
	}
	tree := transfer.Tree{source}
	if source.Mode.IsDir() {
		tree, err = c.host.List(source, func(e transfer.Entry) bool {
			if !result.admit(e, c.hostList().Check(filepath.Join(source.Path, e.Path))) {
				return false
			}
			if c.carriedByPlugin() && c.fileHoldsSecret(source.Path, e) {
				return result.skip(e, "it holds a secret, which the plugin could read; put it by its own name if it is meant to go")
			}
			return true
		})
	} else {
		err = source.Regular()
	}
	if err = cmp.Or(err, c.count(source, tree, result)); err != nil {
		return err
	}
	dest, err := destination(source, from, to, func(name string) (transfer.Entry, error) { return c.look(ctx, name) })
	if err != nil {
		return err
	}
	if result.Path = dest.Path; source.Mode.IsDir() {
		return c.sandbox.WriteTree(ctx, dest, source.Mode, tree, c.host.ReadIn(source.Path))
	}
	if dest.Size = source.Size; dest.Missing {
		dest.Mode = source.Mode
	}
	return c.sandbox.Write(ctx, dest, func(w io.Writer) error { return c.host.Read(source, w) })
}

func (c *courier) get(ctx context.Context, from, to string, result *Transfer) error {
	source, err := c.lookAllowed(ctx, from)
	if err == nil && !source.Mode.IsDir() {
		err = source.Regular()
	}
	if err != nil {
		return err
	}
	dest, err := destination(source, from, to, func(name string) (transfer.Entry, error) { return c.host.Look(c.absoluteOnHost(name)) })
	if err != nil {
		return err
	}
	tree := transfer.Tree{source}
	if result.Path = dest.Path; source.Mode.IsDir() {
		tree, err = c.listAllowed(ctx, source.Path, dest.Path, result)
	}
	if err = cmp.Or(err, c.count(source, tree, result)); err != nil {
		return err
	}
	stage, err := c.host.Stage(dest.Path)
	if err != nil {
		return err
	}
	defer stage.Close()
	if source.Mode.IsDir() {
		err = c.sandbox.ReadTree(ctx, source, tree, stage)
	} else {
		err = stage.Write(transfer.Entry{Path: ".", Mode: source.Mode}, func(w io.Writer) error { return c.sandbox.Read(ctx, source, w) })
	}
	if err != nil {
		return err
	}
	return stage.Commit()
}

// listAllowed returns what may be copied from a folder in the sandbox to dest.
func (c *courier) listAllowed(ctx context.Context, dir, dest string, result *Transfer) (transfer.Tree, error) {
	tree, closed, err := c.sandbox.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	denied := c.checkTree(tree, dir, dest)
	left := map[string]bool{}
	allowed := make(transfer.Tree, 0, len(tree))
	for i, e := range tree {
		switch {
		case left[path.Dir(e.Path)] || !result.admit(e, denied[i]):
			left[e.Path] = true
		case e.LeadsOut():
			result.skip(e, "it is a link that may lead out of the folder")
		default:
			allowed = append(allowed, e)
		}
	}
	if i := slices.IndexFunc(closed, func(name string) bool { return !left[name] }); i >= 0 {
		return nil, abi.Errorf(abi.Denied, "the sandbox has no permission for %q", path.Join(dir, closed[i])).WithHint("change its mode there")
	}
	return allowed, nil
}

// checkTree applies the denylist to each entry of a folder in the sandbox, both where it is
// and where it would land. For small files that is a large part of the time, so both run at once.
func (c *courier) checkTree(tree transfer.Tree, dir, dest string) []error {
	there, here := make([]error, len(tree)), make([]error, len(tree))
	var checking sync.WaitGroup
	// The user chose dest, but the sandbox chooses the names below it.
	if c.hostList().Check(dest) == nil {
		checking.Go(func() {
			for i, e := range tree {
				here[i] = c.hostList().Check(filepath.Join(dest, e.Path))
			}
		})
	}
	for i, e := range tree {
		there[i] = c.checkInSandbox(path.Join(dir, e.Path))
	}
	checking.Wait()
	for i := range tree {
		there[i] = cmp.Or(there[i], here[i])
	}
	return there
}

func (c *courier) count(source transfer.Entry, tree transfer.Tree, result *Transfer) error {
	files, size := tree.Files()
	result.Files, result.Bytes = len(files), size
	return c.expect(source.Path, size)
}

// absoluteOnHost does not clean the path, since .. after a link is not the link's folder.
func (c *courier) absoluteOnHost(name string) string {
	if name = expandHome(name, c.config.UserHome()); filepath.IsAbs(name) {
		return name
	}
	return c.runtime.source.Dir + string(filepath.Separator) + name
}

// destination finds where a copy goes. Its name comes from the path that the caller wrote,
// never from what a sandbox resolved that to.
func destination(source transfer.Entry, from, to string, look func(string) (transfer.Entry, error)) (transfer.Entry, error) {
	dest, err := look(to)
	if name := lastName(from); err == nil && name != "" && (dest.Mode.IsDir() || namesFolder(to)) {
		dest, err = look(dest.Path + "/" + name)
	}
	switch {
	case err != nil || dest.Missing:
		return dest, err
	case !source.Mode.IsDir():
		return dest, dest.Regular()
	case !dest.Mode.IsDir():
		return dest, abi.Errorf(abi.Invalid, "%q exists and is not a folder", dest.Path).WithHint("choose another destination")
	}
	return dest, nil
}
