package files

import (
	"context"
	"io"

	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// Stat resolves a path in the sandbox, which must exist and pass the denylist.
func (op *Op) Stat(ctx context.Context, name string) (transfer.Entry, error) {
	e, _, err := op.lookAllowed(ctx, name)
	if err != nil {
		return transfer.Entry{}, err
	}
	if e.Missing {
		return transfer.Entry{}, e.Regular()
	}
	return e, nil
}

// Read copies a regular file in the sandbox to w.
func (op *Op) Read(ctx context.Context, name string, w io.Writer) (e transfer.Entry, err error) {
	defer func() { op.log("read", name, e.Size, err) }()
	if e, _, err = op.lookAllowed(ctx, name); err != nil {
		return transfer.Entry{}, err
	}
	if err := op.expectFile(e); err != nil {
		return transfer.Entry{}, err
	}
	return e, op.sandboxFiles.Read(ctx, e, w)
}
