package files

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
	"github.com/hermbox/hermbox/runtime/internal/denylist"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// Copied says what [Op.Put] or [Op.Get] did.
type Copied struct {
	Path    string
	Files   int
	Bytes   int64
	Skipped []Skipped
}

// Skipped names an entry of a folder, from that folder, and says why it was not copied.
type Skipped struct{ Path, Reason string }

// reasonToSkip returns "" if an entry of a folder may be copied. denied is the denylist's answer.
func reasonToSkip(e transfer.Entry, denied error) string {
	switch {
	case denied != nil:
		return "it is on the denylist"
	case e.Mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return "it is a pipe, a socket or a device"
	}
	return ""
}

// Put copies a file or folder on this machine into the sandbox.
func (op *Op) Put(ctx context.Context, from, to string) (Copied, error) {
	return op.copy("put", from, to, func(result *Copied) error { return op.put(ctx, from, to, result) })
}

// Get copies a file or folder in the sandbox to this machine.
func (op *Op) Get(ctx context.Context, from, to string) (Copied, error) {
	return op.copy("get", from, to, func(result *Copied) error { return op.get(ctx, from, to, result) })
}

func (op *Op) copy(action, from, to string, move func(*Copied) error) (result Copied, err error) {
	defer func() { op.log(action, from, result.Bytes, err) }()
	for _, name := range []string{from, to} {
		if err := checkPath(name); err != nil {
			return Copied{}, err
		}
	}
	if err := move(&result); err != nil {
		return Copied{}, err
	}
	return result, nil
}

func (op *Op) put(ctx context.Context, from, to string, result *Copied) error {
	source, err := op.lookOnHost(op.absoluteOnHost(from))
	if err != nil {
		return err
	}
	tree, err := op.listOnHost(source, result)
	if err != nil {
		return err
	}
	if err := op.count(source, tree, result); err != nil {
		return err
	}
	dest, err := destination(source, from, to, func(name string) (transfer.Entry, error) { return op.look(ctx, name) })
	if err != nil {
		return err
	}
	personAsked, err := op.checkWrite(ctx, to, dest)
	if personAsked && err == nil && !source.Mode.IsDir() {
		err = op.checkUnchanged(ctx, dest.Path, dest)
	}
	if err != nil {
		return err
	}
	result.Path = dest.Path
	if source.Mode.IsDir() {
		return op.sandboxFiles.WriteTree(ctx, dest, source.Mode, tree, op.hostFiles.ReadIn(source.Path))
	}
	dest.Size = source.Size
	if dest.Missing {
		dest.Mode = source.Mode
	}
	return op.sandboxFiles.Write(ctx, dest, func(w io.Writer) error { return op.hostFiles.Read(source, w) })
}

// listOnHost returns what may be copied of a file or folder on this machine.
func (op *Op) listOnHost(source transfer.Entry, result *Copied) (transfer.Tree, error) {
	if !source.Mode.IsDir() {
		return transfer.Tree{source}, source.Regular()
	}
	viaPlugin := op.located.CarriedByPlugin()
	return op.hostFiles.List(source, func(e transfer.Entry) bool {
		reason := reasonToSkip(e, op.hostList().Check(filepath.Join(source.Path, e.Path)))
		if reason == "" && viaPlugin && op.holdsSecret(source.Path, e) {
			reason = "it holds a secret, which the plugin could read; put it by its own name if it is meant to go"
		}
		if reason != "" {
			result.Skipped = append(result.Skipped, Skipped{Path: e.Path, Reason: reason})
		}
		return reason == ""
	})
}

// holdsSecret looks through an entry of a folder on this machine, and at its name.
func (op *Op) holdsSecret(dir string, e transfer.Entry) bool {
	if op.policy.Secrets.Contains(e.Path + "\x00" + e.Link) {
		return true
	}
	if !e.Mode.IsRegular() {
		return false
	}
	// If it cannot be read, sending it fails too.
	found, _ := op.policy.Secrets.FoundIn(func(w io.Writer) error { return op.hostFiles.ReadIn(dir)(e, w) })
	return found
}

func (op *Op) get(ctx context.Context, from, to string, result *Copied) error {
	source, list, err := op.lookAllowed(ctx, from)
	if err == nil && !source.Mode.IsDir() {
		err = source.Regular()
	}
	if err != nil {
		return err
	}
	dest, err := destination(source, from, to, func(name string) (transfer.Entry, error) {
		return op.hostFiles.Look(op.absoluteOnHost(name))
	})
	if err != nil {
		return err
	}
	result.Path = dest.Path
	tree := transfer.Tree{source}
	if source.Mode.IsDir() {
		if tree, err = op.listInSandbox(ctx, list, source.Path, dest.Path, result); err != nil {
			return err
		}
	}
	if err := op.count(source, tree, result); err != nil {
		return err
	}
	stage, err := op.hostFiles.Stage(dest.Path)
	if err != nil {
		return err
	}
	defer stage.Close()
	if source.Mode.IsDir() {
		err = op.sandboxFiles.ReadTree(ctx, source, tree, stage)
	} else {
		read := func(w io.Writer) error { return op.sandboxFiles.Read(ctx, source, w) }
		err = stage.Write(transfer.Entry{Path: ".", Mode: source.Mode}, read)
	}
	if err != nil {
		return err
	}
	return stage.Commit()
}

// listInSandbox returns what may be copied from a folder in the sandbox to dest.
func (op *Op) listInSandbox(
	ctx context.Context, list *denylist.List, dir, dest string, result *Copied,
) (transfer.Tree, error) {
	tree, closed, err := op.sandboxFiles.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	denied := op.checkTree(list, tree, dir, dest)
	skipped := map[string]bool{}
	allowed := make(transfer.Tree, 0, len(tree))
	for i, e := range tree {
		reason := reasonToSkip(e, denied[i])
		switch {
		case skipped[path.Dir(e.Path)]:
			skipped[e.Path] = true
		case reason != "":
			skipped[e.Path] = true
			result.Skipped = append(result.Skipped, Skipped{e.Path, reason})
		case e.LeadsOut():
			result.Skipped = append(result.Skipped, Skipped{e.Path, "it is a link that may lead out of the folder"})
		default:
			allowed = append(allowed, e)
		}
	}
	if i := slices.IndexFunc(closed, func(name string) bool { return !skipped[name] }); i >= 0 {
		return nil, abi.Errorf(abi.Denied, "the sandbox has no permission for %q", path.Join(dir, closed[i])).
			WithHint("change its mode there")
	}
	return allowed, nil
}

// checkTree applies the denylist to each entry of a folder in the sandbox, both where it is
// and where it would land. For small files that is a large part of the time, so both run at once.
func (op *Op) checkTree(list *denylist.List, tree transfer.Tree, dir, dest string) []error {
	there, here := make([]error, len(tree)), make([]error, len(tree))
	var checking sync.WaitGroup
	// The user chose dest, but the sandbox chooses the names below it.
	if op.hostList().Check(dest) == nil {
		checking.Go(func() {
			for i, e := range tree {
				here[i] = op.hostList().Check(filepath.Join(dest, e.Path))
			}
		})
	}
	p := op.paths()
	for i, e := range tree {
		there[i] = checkInSandbox(p, op.hostList(), list, path.Join(dir, e.Path))
	}
	checking.Wait()
	for i := range tree {
		there[i] = cmp.Or(there[i], here[i])
	}
	return there
}

func (op *Op) count(source transfer.Entry, tree transfer.Tree, result *Copied) error {
	files, size := tree.Files()
	result.Files, result.Bytes = len(files), size
	return op.expect(source.Path, size)
}

// destination finds where a copy goes. Its name comes from the path that the caller wrote,
// never from what a sandbox resolved that to.
func destination(
	source transfer.Entry, from, to string, look func(string) (transfer.Entry, error),
) (transfer.Entry, error) {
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
		return dest, abi.Errorf(abi.Invalid, "%q exists and is not a folder", dest.Path).
			WithHint("choose another destination")
	}
	return dest, nil
}
