package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/journal"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// DefaultMaxTransfer is the default of [FileOptions.MaxBytes].
const DefaultMaxTransfer = 4 << 30

// FileOptions are one file call's choices. The zero value will do.
//
// A path in the sandbox may start with ~, or be relative to the session's directory. The
// error for a missing file matches [fs.ErrNotExist]; one for a path on the denylist has
// the kind [abi.Denied], and one for too large a file [abi.LimitExceeded].
type FileOptions struct {
	// Backend and FromLaunchDir are as in a [Command].
	Backend       string
	FromLaunchDir bool
	// MaxBytes is the most that may move. Anything larger is refused before it starts.
	MaxBytes int64
	// Progress is called as bytes move, from one goroutine at a time.
	Progress func(done, total int64)
}

// FileInfo describes a file or folder in a sandbox.
type FileInfo struct {
	// Path is the real path: absolute, with no links.
	Path string      `json:"path"`
	Size int64       `json:"size"`
	Mode fs.FileMode `json:"mode"`
}

func infoOf(e transfer.Entry) FileInfo { return FileInfo{Path: e.Path, Size: e.Size, Mode: e.Mode} }

// StatFile resolves a path in the sandbox, as realpath does. The denylist applies.
func (s *Session) StatFile(ctx context.Context, name string, options FileOptions) (info FileInfo, err error) {
	err = s.withFiles(ctx, options, func(ctx context.Context, c *courier) error {
		e, err := c.lookAllowed(ctx, name)
		if err == nil && e.Missing {
			return e.Regular()
		}
		info = infoOf(e)
		return err
	})
	return info, err
}

// ReadFile streams a regular file in the sandbox to w, byte for byte. The denylist
// applies. After an error, discard what w was given.
func (s *Session) ReadFile(ctx context.Context, name string, w io.Writer, options FileOptions) (info FileInfo, err error) {
	err = s.withFiles(ctx, options, func(ctx context.Context, c *courier) (err error) {
		defer func() { c.log("read", name, info.Size, err) }()
		e, err := c.lookAllowed(ctx, name)
		if err == nil {
			err = cmp.Or(e.Regular(), c.expect(e.Path, e.Size))
		}
		if err != nil {
			return err
		}
		info = infoOf(e)
		return c.sandbox.Read(ctx, e, w)
	})
	return info, err
}

// WriteFile makes or replaces a file in the sandbox, with the folders above it. A file that
// exists keeps its owner, group, mode and hard links. If content fails, nothing changes.
//
// Unless the backend's commands run without approval, the denylist applies to the path.
// Approval does not: see [Session.Check].
func (s *Session) WriteFile(ctx context.Context, name string, content io.Reader, options FileOptions) (info FileInfo, err error) {
	err = s.withFiles(ctx, options, func(ctx context.Context, c *courier) (err error) {
		defer func() { c.log("write", name, info.Size, err) }()
		e, err := c.lookForWriting(ctx, name)
		switch {
		case err != nil:
			return err
		case namesFolder(name):
			return abi.Errorf(abi.Invalid, "%q names a folder", name).WithHint("add the file's name")
		case e.Missing:
			e.Mode = 0o644
		case !e.Mode.IsRegular():
			return e.Regular()
		}
		content, size, done, err := c.measure(content)
		if err != nil {
			return err
		}
		defer done()
		if err := c.expect(e.Path, size); err != nil {
			return err
		}
		e.Size = size
		info = infoOf(e)
		return c.sandbox.Write(ctx, e, func(w io.Writer) error { return transfer.Copy(w, content, e) })
	})
	return info, err
}

// measure learns the size of content, through a temporary file if need be. Only by its
// size can the sandbox tell a whole file from one whose connection was cut.
func (c *courier) measure(content io.Reader) (_ io.Reader, size int64, done func(), _ error) {
	if sized, ok := content.(interface{ Len() int }); ok {
		return content, int64(sized.Len()), func() {}, nil
	}
	spool, err := c.newSpool()
	if err != nil {
		return nil, 0, nil, err
	}
	if size, err = io.Copy(spool, io.LimitReader(content, c.limit()+1)); err != nil {
		spool.Close()
		return nil, 0, nil, err
	}
	return io.NewSectionReader(spool, 0, size), size, func() { spool.Close() }, nil
}

// newSpool returns a file with no name, so that a crash leaves nothing.
func (c *courier) newSpool() (*os.File, error) {
	spool, err := os.CreateTemp(c.runtime.statePath(""), ".upload-*")
	if err == nil {
		os.Remove(spool.Name())
	}
	return spool, err
}

// withFiles is [Session.errand] for a call that moves files.
func (s *Session) withFiles(ctx context.Context, options FileOptions, f func(context.Context, *courier) error) error {
	var cause error
	err := s.errand(ctx, options.Backend, func(ctx context.Context, t *target) error {
		c := s.newCourier(t, options)
		defer c.release()
		cause = f(ctx, c)
		return cause
	})
	if errors.Is(cause, fs.ErrNotExist) {
		return transfer.NotFound(err)
	}
	return err
}

func (c *courier) limit() int64 { return min(cmp.Or(c.options.MaxBytes, DefaultMaxTransfer), 1<<62) }

// expect checks the size of what is about to move, and starts to report its progress.
func (c *courier) expect(name string, total int64) error {
	if total > c.limit() {
		return tooLarge{abi.Errorf(abi.LimitExceeded, "%q has %d bytes, and the limit is %d", name, total, c.limit()).
			WithHint("compress it, or split it into parts")}
	}
	if c.options.Progress != nil {
		var done int64
		c.sandbox.Moved = func(bytes int) {
			done += int64(bytes)
			c.options.Progress(done, total)
		}
	}
	return nil
}

// tooLarge tells a file that is past its limit from a disk that is full.
type tooLarge struct{ error }

func (t tooLarge) Unwrap() error { return t.error }

func statusOf(err error) media.Status {
	switch {
	case err == nil:
		return media.Delivered
	case errors.Is(err, fs.ErrNotExist):
		return media.NotFound
	case errors.As(err, new(tooLarge)):
		return media.TooLarge
	case abi.AsError(err).Kind == abi.Denied:
		return media.Denied
	}
	return media.Failed
}

func (c *courier) log(action, name string, size int64, err error) {
	entry := journal.Entry{Kind: journal.Delivery, Backend: c.name, Session: c.id, Status: string(statusOf(err)), Path: name, Bytes: size, Reason: action}
	if err != nil {
		entry.Bytes, entry.Reason = 0, action+": "+err.Error()
	}
	c.runtime.record(c.policy, entry)
}

// namesFolder reports whether a path can only mean a folder.
func namesFolder(name string) bool {
	return strings.HasSuffix(filepath.ToSlash(name), "/") || lastName(name) == ""
}

// lastName returns what a copy of name is called, or "" if the path does not say.
func lastName(name string) string {
	if base := path.Base(filepath.ToSlash(name)); name != "~" && name != "~/" && base != "." && base != ".." && base != "/" {
		return base
	}
	return ""
}
