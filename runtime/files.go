package runtime

import (
	"context"
	"io"
	"io/fs"
	"strings"

	"github.com/hermbox/hermbox/runtime/internal/files"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// DefaultMaxTransfer is the default of [FileOptions.MaxBytes].
const DefaultMaxTransfer = 4 << 30

// MaxReplySize is the size of the longest reply that MEDIA tags are taken from.
const MaxReplySize = 16 << 20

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

	// Approved and Ask are as in a [Command]. They apply to a write that a command would need
	// approval for, such as one to ~/.bashrc, and the question shows that command.
	Approved bool
	Ask      Asker
}

// FileInfo describes a file or folder in a sandbox.
type FileInfo struct {
	// Path is the real path: absolute, with no links.
	Path string      `json:"path"`
	Size int64       `json:"size"`
	Mode fs.FileMode `json:"mode"`
}

func infoOf(e transfer.Entry) FileInfo { return FileInfo{Path: e.Path, Size: e.Size, Mode: e.Mode} }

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

func transferOf(copied files.Copied) Transfer {
	t := Transfer{Path: copied.Path, Files: copied.Files, Bytes: copied.Bytes, Skipped: []Skipped{}}
	for _, skipped := range copied.Skipped {
		t.Skipped = append(t.Skipped, Skipped(skipped))
	}
	return t
}

// StatFile resolves a path in the sandbox, as realpath does. The denylist applies.
func (s *Session) StatFile(ctx context.Context, name string, options FileOptions) (FileInfo, error) {
	e, err := withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) (transfer.Entry, error) {
		return op.Stat(ctx, name)
	})
	return infoOf(e), err
}

// ReadFile streams a regular file in the sandbox to w, byte for byte. The denylist
// applies. After an error, discard what w was given.
func (s *Session) ReadFile(ctx context.Context, name string, w io.Writer, options FileOptions) (FileInfo, error) {
	e, err := withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) (transfer.Entry, error) {
		return op.Read(ctx, name, w)
	})
	return infoOf(e), err
}

// WriteFile makes or replaces a file in the sandbox, with the folders above it. A file that
// exists keeps its owner, group, mode and hard links. If content fails, nothing changes.
//
// Unless the backend's commands run without approval, the denylist applies to the path, and a
// write needs approval wherever a command's would.
func (s *Session) WriteFile(
	ctx context.Context, name string, content io.Reader, options FileOptions,
) (FileInfo, error) {
	e, err := withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) (transfer.Entry, error) {
		return op.Write(ctx, name, content)
	})
	return infoOf(e), err
}

// RestoreSecrets prepares new content for a file that a model has seen masked. Each line with
// a [Mask] that is as it was shown gets its secret back from the file. Any other mask is an
// error, unless the file holds no secret. The result is for [Session.WriteFile], not for the model.
func (s *Session) RestoreSecrets(ctx context.Context, name, content string, options FileOptions) (string, error) {
	if !strings.Contains(content, Mask) {
		return content, nil
	}
	return withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) (string, error) {
		return op.RestoreSecrets(ctx, name, content)
	})
}

// PutFiles copies a file or folder on this machine into the sandbox, with its modes. The
// denylist applies to what is read, and approval to the destination. Never let a model choose from.
//
// As with cp -R, a destination that is a folder gets the copy inside it, and a source that
// ends in /. stands for what it holds. Nothing changes until all of it has arrived. A file
// that is replaced keeps its owner, group, mode and hard links.
func (s *Session) PutFiles(ctx context.Context, from, to string, options FileOptions) (Transfer, error) {
	copied, err := withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) (files.Copied, error) {
		return op.Put(ctx, from, to)
	})
	return transferOf(copied), err
}

// GetFiles is [Session.PutFiles] in the other direction. Nothing is written outside the
// destination, whatever the sandbox sends. Never let a model choose to.
func (s *Session) GetFiles(ctx context.Context, from, to string, options FileOptions) (Transfer, error) {
	copied, err := withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) (files.Copied, error) {
		return op.Get(ctx, from, to)
	})
	return transferOf(copied), err
}

// SandboxPath returns the path under which the session's commands find a file of this
// machine's: one in the profile's cache folders, or under a mount. Any other path comes
// back unchanged. It starts nothing, so the result may begin with ~/.
func (s *Session) SandboxPath(ctx context.Context, backend, hostPath string) (string, error) {
	return s.translate(ctx, backend, hostPath, files.SandboxPath)
}

// HostPath is the reverse of [Session.SandboxPath]. It checks nothing: a path that comes
// from a model must still be read through [Session.ReadFile] or [Session.DeliverMedia].
func (s *Session) HostPath(ctx context.Context, backend, sandboxPath string) (string, error) {
	return s.translate(ctx, backend, sandboxPath, files.HostPath)
}

// DeliverMedia takes the MEDIA tags out of a model's reply, and makes a private copy of
// each file that policy admits. A file that is not delivered is no error: its receipt
// says why. backend stands in for terminal.backend.
func (s *Session) DeliverMedia(ctx context.Context, backend, reply string) (media.Reply, error) {
	var text strings.Builder
	receipts, err := s.StreamMedia(ctx, backend, strings.NewReader(reply), &text)
	return media.Reply{Text: text.String(), Attachments: receipts}, err
}

// StreamMedia is [Session.DeliverMedia] for a reply that is still being written. Each line
// goes to text as soon as it is complete, without its tags.
func (s *Session) StreamMedia(
	ctx context.Context, backend string, reply io.Reader, text io.Writer,
) ([]media.Receipt, error) {
	options := FileOptions{Backend: backend, MaxBytes: media.MaxFileSize}
	receipts, err := withFiles(ctx, s, options, func(ctx context.Context, op *files.Op) ([]media.Receipt, error) {
		return op.DeliverMedia(ctx, reply, MaxReplySize, text)
	})
	return append([]media.Receipt{}, receipts...), err
}
