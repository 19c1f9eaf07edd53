package transfer

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// Read copies the regular file that [Sandbox.Look] found. After an error, w may have been
// given a part of it.
func (s Sandbox) Read(ctx context.Context, e Entry, w io.Writer) error {
	return s.readEach(ctx, "/", []Entry{e}, func(_ Entry, fill func(io.Writer) error) error { return fill(w) })
}

// ReadTree copies entries of the folder dir into a stage.
func (s Sandbox) ReadTree(ctx context.Context, dir Entry, tree Tree, to *Stage) error {
	for _, e := range slices.Concat(Tree{{Path: ".", Mode: dir.Mode}}, tree) {
		if !e.Mode.IsRegular() {
			if err := to.make(e); err != nil {
				return err
			}
		}
	}
	files, _ := tree.Files()
	read := s.readEach
	if dir.hasTar {
		read = s.readArchived
	}
	for _, batch := range batches(files) {
		if err := read(ctx, dir.Path, batch, to.Write); err != nil {
			return err
		}
	}
	return nil
}

// A saver stores a file, whose content fill writes.
type saver func(e Entry, fill func(io.Writer) error) error

// readArchived is readEach with one process for all. An archive only supplies the content
// of files that were asked for: its names, modes and links are never acted on.
func (s Sandbox) readArchived(ctx context.Context, dir string, files []Entry, save saver) error {
	// GNU tar would take a backslash for an escape.
	plain := slices.DeleteFunc(slices.Clone(files), func(e Entry) bool { return strings.Contains(e.Path, `\`) })
	if !worthTar(plain) {
		return s.readEach(ctx, dir, files, save)
	}
	wanted := map[string]Entry{}
	for _, e := range files {
		wanted[e.Path] = e
	}
	var text script
	text.call("enter", dir)
	folders := Parents(Tree(plain).Paths())
	text.callOn("still_folders", folders)
	text.callOn("archive", Tree(plain).Paths())
	text.callOn("still_folders", folders)
	_, size := Tree(plain).Files()
	var saveErr error
	err := s.read(ctx, &text, size, func(output *bufio.Reader) error {
		const perFile, padding = 2*MaxPath + 4096, 64 << 10
		bounded := io.LimitReader(output, size+int64(len(plain))*perFile+padding)
		archive, buffer := tar.NewReader(bounded), make([]byte, 32<<10)
		for {
			header, err := archive.Next()
			switch {
			case errors.Is(err, io.EOF):
				_, err = io.Copy(io.Discard, bounded)
				return err
			case errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF):
				return errNonsense
			case err != nil:
				return err
			}
			e, ok := wanted[path.Clean(header.Name)]
			switch {
			case !ok:
				return errNonsense
			case header.Typeflag == tar.TypeLink:
				continue // a second name comes with no content
			case header.Typeflag != tar.TypeReg || header.Size != e.Size:
				return errChanged(path.Join(dir, e.Path))
			}
			delete(wanted, e.Path)
			if saveErr = save(e, func(w io.Writer) error {
				_, err := io.CopyBuffer(s.metered(ctx, w), archive, buffer)
				if errors.Is(err, io.ErrUnexpectedEOF) {
					return errChanged(path.Join(dir, e.Path))
				}
				return err
			}); saveErr != nil {
				return saveErr
			}
		}
	})
	rest := slices.DeleteFunc(slices.Clone(files), func(e Entry) bool { return wanted[e.Path].Path == "" })
	if err == nil {
		return s.readEach(ctx, dir, rest, save)
	}
	// tar does not say plainly why it left a file out.
	if saveErr == nil && abi.AsError(err).Kind == abi.Invalid {
		if cause := s.readEach(ctx, dir, rest, save); cause != nil {
			return cause
		}
	}
	return err
}

// Parents returns the folders on the way to relative paths, each before those in it.
func Parents(paths []string) []string {
	folders := map[string]bool{}
	for _, name := range paths {
		for dir := path.Dir(name); dir != "." && !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	return slices.Sorted(maps.Keys(folders))
}

// readEach takes exactly the announced size of each file. A fence must follow, which the
// file cannot hold since it is new: one that has grown or shrunk puts something else there.
func (s Sandbox) readEach(ctx context.Context, dir string, files []Entry, save saver) error {
	if len(files) == 0 {
		return nil
	}
	fence := rand.Text()
	var text script
	for _, e := range files {
		text.call("send", path.Join(dir, e.Path), e.Size, fence)
	}
	_, size := Tree(files).Files()
	return s.read(ctx, &text, size, func(output *bufio.Reader) error {
		for _, e := range files {
			if err := save(e, func(w io.Writer) error {
				var after strings.Builder
				_, err := io.CopyN(s.metered(ctx, w), output, e.Size)
				if err == nil {
					_, err = io.CopyN(&after, output, int64(len(fence)))
				}
				if errors.Is(err, io.EOF) || err == nil && after.String() != fence {
					return errChanged(path.Join(dir, e.Path))
				}
				return err
			}); err != nil {
				return err
			}
		}
		return nil
	})
}

// LeadsOut reports whether an entry of a tree is a link that could point outside it. A ..
// after a name counts, since that name may be a link too.
func (e Entry) LeadsOut() bool {
	if e.Mode&fs.ModeSymlink == 0 {
		return false
	}
	steps := strings.Split(e.Link, "/")
	for depth := strings.Count(e.Path, "/"); depth > 0 && len(steps) > 0 && steps[0] == ".."; depth-- {
		steps = steps[1:]
	}
	return e.Link == "" || path.IsAbs(e.Link) || slices.Contains(steps, "..") || strings.ContainsAny(e.Link, `\:`)
}
