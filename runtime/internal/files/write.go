package files

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime/internal/denylist"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// Write makes or replaces a file in the sandbox, with the folders above it.
func (op *Op) Write(ctx context.Context, name string, content io.Reader) (e transfer.Entry, err error) {
	defer func() { op.log("write", name, e.Size, err) }()
	switch e, err = op.lookForWriting(ctx, name); {
	case err != nil:
		return transfer.Entry{}, err
	case namesFolder(name):
		return transfer.Entry{}, abi.Errorf(abi.Invalid, "%q names a folder", name).WithHint("add the file's name")
	case e.Missing:
		e.Mode = 0o644
	case !e.Mode.IsRegular():
		return transfer.Entry{}, e.Regular()
	}
	personAsked, err := op.checkWrite(ctx, name, e)
	if personAsked && err == nil {
		err = op.checkUnchanged(ctx, name, e)
	}
	if err != nil {
		return transfer.Entry{}, err
	}
	content, size, done, err := op.measure(content)
	if err != nil {
		return transfer.Entry{}, err
	}
	defer done()
	if err := op.expect(e.Path, size); err != nil {
		return transfer.Entry{}, err
	}
	e.Size = size
	return e, op.sandboxFiles.Write(ctx, e, func(w io.Writer) error { return transfer.Copy(w, content, e) })
}

// checkWrite decides whether a call may write at name, which resolves to dest. It keeps the file
// tools from being a way round approval, by putting to it the command that would do the same.
func (op *Op) checkWrite(ctx context.Context, name string, dest transfer.Entry) (personAsked bool, _ error) {
	if err := op.target().CheckUnprotected(dest.Path); err != nil {
		return false, err
	}
	// A rule may know the file by either name.
	return op.options.Approve(ctx, op.target(), op.writeCommand(dest.Path), op.writeCommand(name))
}

// checkUnchanged keeps what was saved while a person thought, which may take minutes, from being lost.
func (op *Op) checkUnchanged(ctx context.Context, name string, dest transfer.Entry) error {
	now, err := op.look(ctx, name)
	if err != nil {
		return err
	}
	if now.Path != dest.Path || now.Missing != dest.Missing || now.Size != dest.Size ||
		!now.Modified.Equal(dest.Modified) {
		return abi.Errorf(abi.Invalid, "%q was not written: it changed while the question waited", name).
			WithHint("read it again, and repeat the write")
	}
	return nil
}

// writeCommand names a jail's own directories as its commands do, since they lie in the profile.
func (op *Op) writeCommand(name string) string {
	for i, dir := range op.paths().Own {
		if rest, ok := sandbox.Below(name, paths.Resolve(dir)); ok && i == 0 {
			name = "~/" + rest
		} else if ok {
			name = "/tmp/" + rest
		}
	}
	if rest, inHome := paths.CutHome(name); inHome {
		return "cat > ~/" + shellword.Quote(strings.TrimPrefix(rest, "/"))
	}
	return "cat > " + shellword.Quote(name)
}

// lookForWriting applies the denylist unless a command could write there unasked.
func (op *Op) lookForWriting(ctx context.Context, name string) (transfer.Entry, error) {
	if op.located.Flags.SkipContainerGuards {
		return op.look(ctx, name)
	}
	e, _, err := op.lookChecked(ctx, name, (*denylist.List).ForWriting)
	return e, err
}

// measure learns the size of content, through a temporary file if need be. Only by its
// size can the sandbox tell a whole file from one whose connection was cut.
func (op *Op) measure(content io.Reader) (_ io.Reader, size int64, done func(), _ error) {
	if sized, ok := content.(interface{ Len() int }); ok {
		return content, int64(sized.Len()), func() {}, nil
	}
	spool, err := op.newSpool()
	if err != nil {
		return nil, 0, nil, err
	}
	if size, err = io.Copy(spool, io.LimitReader(content, op.options.MaxBytes+1)); err != nil {
		spool.Close()
		return nil, 0, nil, err
	}
	return io.NewSectionReader(spool, 0, size), size, func() { spool.Close() }, nil
}

// RestoreSecrets returns content with the secrets of the file that it is to replace put back
// in place of their masks.
func (op *Op) RestoreSecrets(ctx context.Context, name, content string) (string, error) {
	file, err := op.lookForWriting(ctx, name)
	if err != nil || file.Missing || !file.Mode.IsRegular() {
		return content, err
	}
	if err := op.expect(file.Path, file.Size); err != nil {
		return "", err
	}
	var original bytes.Buffer
	if err := op.sandboxFiles.Read(ctx, file, &original); err != nil {
		return "", err
	}
	restored, err := op.policy.Secrets.Restore(original.String(), content)
	if err != nil {
		return "", abi.Errorf(abi.Invalid, "%q was not written: %w", name, err).
			WithHint("leave masked lines as they were shown, or change the file in place with a command such as sed")
	}
	return restored, nil
}
