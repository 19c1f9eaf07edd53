package transfer

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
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
	for _, batch := range batches(files) {
		if err := s.readEach(ctx, dir.Path, batch, to.Write); err != nil {
			return err
		}
	}
	return nil
}

// readEach takes exactly the announced size of each file. A fence must follow, which the
// file cannot hold since it is new: one that has grown or shrunk puts something else there.
func (s Sandbox) readEach(ctx context.Context, dir string, files []Entry, save func(Entry, func(io.Writer) error) error) error {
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
