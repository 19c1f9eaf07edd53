// Package transfer moves files between this machine and a sandbox, through the
// sandbox's shell.
//
// The sandbox is hostile. What it sends is bounded and checked here, and on this machine
// no link that it may have made is followed out of its own directories. What may move at
// all is for the caller to decide, between looking at a file and reading it.
//
// A transfer arrives under hidden names before any of it is moved into place, so a failure changes nothing, except
// that a put which has fully arrived may still be completed. A .hermbox-* folder remains only if hermbox is killed
// or loses the sandbox, or if an error names it as holding old files.
//
// A file is replaced by a rename if it can be. One that has hard links, an ACL or another owner, or is a mount, is
// rewritten in place, which needs room for both versions. Setuid and setgid are dropped.
package transfer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
)

const (
	// MaxPath is the length of the longest path.
	MaxPath = 4096
	// MaxEntries is the most files, folders and links that one folder may hold, at any depth.
	MaxEntries = 100_000

	maxLinks = 40
)

// An Entry is a file, a folder, a link, or something that cannot be moved.
type Entry struct {
	// Path is absolute and free of links, except in a [Tree].
	Path string
	// Mode holds the type and the permission bits, and never the setuid or setgid bit.
	Mode fs.FileMode
	Size int64
	// Modified is known only on this machine.
	Modified time.Time
	// Link is where a link points.
	Link string
	// Missing is set if nothing is at Path.
	Missing bool

	// The rest is known only in a sandbox.

	// owner is the numbers of the user and the group, as chown takes them.
	owner string
	// inPlace is set for a file with hard links or an ACL, which a rename would lose.
	inPlace bool
	// above is the nearest path above that exists, and hasTar says whether the sandbox has
	// tar. Only [Sandbox.Look] sets them.
	above  string
	hasTar bool
}

// A Tree is what a folder holds. Paths are relative and use slashes, and a folder comes
// before its entries.
type Tree []Entry

// Files returns the regular files, and their size together.
func (t Tree) Files() (files []Entry, size int64) {
	for _, e := range t {
		if e.Mode.IsRegular() {
			files, size = append(files, e), size+e.Size
		}
	}
	return files, size
}

// Paths returns the path of each entry.
func (t Tree) Paths() []string {
	paths := make([]string, len(t))
	for i, e := range t {
		paths[i] = e.Path
	}
	return paths
}

// Regular returns the error that says why e is not a regular file, if it is not.
func (e Entry) Regular() error {
	what := "a device"
	switch {
	case e.Missing:
		return notFound(abi.Errorf(abi.Invalid, "%q does not exist", e.Path).WithHint("check the path with ls"))
	case e.Mode.IsRegular():
		return nil
	case e.Mode.IsDir():
		return abi.Errorf(abi.Invalid, "%q is a folder", e.Path).WithHint("name a file in it, or make an archive of it")
	case e.Mode&fs.ModeNamedPipe != 0:
		what = "a named pipe"
	case e.Mode&fs.ModeSocket != 0:
		what = "a socket"
	}
	return abi.Errorf(abi.Invalid, "%q is %s", e.Path, what).WithHint("save its content in a regular file")
}

// ErrNotFound is matched by the error for a missing file, as [fs.ErrNotExist] is.
var ErrNotFound = fmt.Errorf("%w at either end of a transfer", fs.ErrNotExist)

func notFound(err error) error { return errs.Mark(err, ErrNotFound) }

func errChanged(path string) error {
	return abi.Errorf(abi.Invalid, "%q changed while it was being transferred", path).
		WithHint("wait until it is complete, then try again")
}

func errLoop(path string) error {
	return abi.Errorf(abi.Invalid, "%q leads through a loop of links", path).WithHint("name the file itself")
}

func errConflict(path string) error {
	return abi.Errorf(abi.Invalid, "%q is in the way: a folder cannot replace a file or link, nor they a folder", path).
		WithHint("move it, or choose another destination")
}

func errDiverges(path string) error {
	return abi.Errorf(abi.Invalid, "%q is a hard link to another file that is being replaced, with other content",
		path).
		WithHint("remove one of the two, or choose another destination")
}

func errCannotKeep(path string) error {
	return abi.Errorf(abi.Denied, "there is no permission to replace %q and keep its owner and links", path).
		WithHint("remove it first, or choose another destination")
}

func errNotUndone(stage string, cause any) error {
	return abi.Errorf(abi.Internal, "the transfer failed, and not all that it replaced could be put back: %v", cause).
		WithHint("the old files are in %q, and in folders of that name beside the other files", stage)
}

func errTooMany(path string) error {
	return abi.Errorf(abi.LimitExceeded, "%q holds more than %d entries, or too long a list of names", path,
		MaxEntries).
		WithHint("make an archive of it")
}

const stagePrefix = ".hermbox-"

// stageName names a file or folder that is still being written.
func stageName() string { return stagePrefix + rand.Text() }

// IsStage reports whether a name is that of an unfinished transfer.
func IsStage(name string) bool { return strings.HasPrefix(name, stagePrefix) }

// Copy copies a file that must still have e's size. The last byte is held back until that
// is certain, so a receiver that counts never takes a changed file for complete.
func Copy(to io.Writer, from io.Reader, e Entry) error {
	body := max(e.Size-1, 0)
	_, err := io.CopyN(to, from, body)
	if errors.Is(err, io.EOF) {
		return errChanged(e.Path)
	} else if err != nil {
		return err
	}
	end, err := io.ReadAll(io.LimitReader(from, 2))
	if err != nil {
		return err
	}
	if body+int64(len(end)) != e.Size {
		return errChanged(e.Path)
	}
	_, err = to.Write(end)
	return err
}

// worthTar reports whether tar saves more processes than it costs.
func worthTar(entries []Entry) bool { return len(entries) > 2 }

// batches splits a tree so that each part has a bounded script and a bounded size. A
// large file is alone in its part.
func batches(entries []Entry) (parts [][]Entry) {
	const maxEntries, maxNames, maxSize, large = 4000, 64 << 10, 32 << 20, 1 << 20
	start, names, size := 0, 0, int64(0)
	for i, e := range entries {
		names, size = names+len(e.Path)+len(e.Link), size+e.Size
		last := i+1 == len(entries)
		if last || i+1-start == maxEntries || names >= maxNames || size >= maxSize || e.Size > large ||
			entries[i+1].Size > large {
			parts = append(parts, entries[start:i+1])
			start, names, size = i+1, 0, 0
		}
	}
	return parts
}
