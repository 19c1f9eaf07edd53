package transfer

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"
)

// Write replaces the file at e.Path, which [Sandbox.Look] resolved, with the e.Size bytes
// that fill writes. A reader in the sandbox sees all of the old file or all of the new.
func (s Sandbox) Write(ctx context.Context, e Entry, fill func(io.Writer) error) error {
	dir, stage := path.Dir(e.Path), stageName()
	var text script
	text.call("begin", dir, stage)
	text.call("receive", stage, e.Size)
	text.call("must chmod", octal(e.Mode), stage)
	text.call("replace", stage, "./"+path.Base(e.Path))
	return s.tidy(ctx, path.Join(dir, stage), s.write(ctx, &text, e.Size, fill))
}

// WriteTree puts a tree at dir, which [Sandbox.Look] found to be missing or a folder. All
// of it arrives before any is moved into place. mode is for a folder that is new.
func (s Sandbox) WriteTree(ctx context.Context, dir Entry, mode fs.FileMode, tree Tree, fill func(Entry, io.Writer) error) error {
	// An existing folder may be a mount, or the only one that can be written.
	parent, stage := dir.Path, stageName()
	if dir.Missing {
		parent = path.Dir(dir.Path)
	}
	root := stage + "/tree"
	// Folders and links go first, so that a large file is the only entry of its batch.
	files, _ := tree.Files()
	others := slices.DeleteFunc(slices.Clone(tree), func(e Entry) bool { return e.Mode.IsRegular() })
	parts := batches(slices.Concat(Tree{{Mode: mode | fs.ModeDir}}, others, files))
	for i, batch := range parts {
		var text script
		text.call("begin", parent, stage)
		if i == 0 {
			text.call("must mkdir", stage)
		}
		files, size := Tree(batch).Files()
		text.unpack(stage, root, batch, size)
		if i == len(parts)-1 {
			if dir.Missing {
				text.call("replace", root, "./"+path.Base(dir.Path))
			} else {
				text.call("can_merge", root, ".")
				text.call("merge", root, ".")
			}
			text.call("must rm -rf", stage)
		}
		if err := s.write(ctx, &text, size, func(w io.Writer) error {
			for _, e := range files {
				if e.Size == 0 {
					continue // a failure here would come too late to stop the script
				}
				if err := fill(e, w); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return s.tidy(ctx, path.Join(parent, stage), err)
		}
	}
	return nil
}

// unpack adds the calls that make a batch under root, from size bytes of stdin.
func (s *script) unpack(stage, root string, batch []Entry, size int64) {
	var dirs []any
	byMode := map[string][]any{}
	for _, e := range batch {
		name := path.Join(root, e.Path)
		if e.Mode.IsDir() {
			dirs = append(dirs, name)
		}
		if e.Mode&fs.ModeSymlink == 0 {
			byMode[octal(e.Mode)] = append(byMode[octal(e.Mode)], name)
		}
	}
	if dirs != nil {
		s.call("must mkdir", dirs...)
	}
	alone := len(batch) == 1
	if !alone && size > 0 {
		s.call("receive", stage+"/batch", size)
		s.call("exec 5<", stage+"/batch")
	}
	for _, e := range batch {
		switch name := path.Join(root, e.Path); {
		case e.Mode.IsDir():
		case !e.Mode.IsRegular():
			s.call("must ln -s --", e.Link, name)
		case e.Size == 0:
			s.call("must touch", name)
		case alone:
			s.call("receive", name, e.Size)
		default:
			s.call("piece", name, e.Size)
		}
	}
	for _, mode := range slices.Sorted(maps.Keys(byMode)) {
		s.call("must chmod "+mode, byMode[mode]...)
	}
}

// permissions leaves a folder open to its owner, who could not otherwise fill or move it.
func permissions(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() {
		return mode.Perm() | 0o700
	}
	return mode.Perm()
}

func octal(mode fs.FileMode) string { return fmt.Sprintf("%03o", uint32(permissions(mode))) }

// tidy passes err on, after removing the stage that a killed script would have left.
func (s Sandbox) tidy(ctx context.Context, stage string, err error) error {
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		var text script
		text.call("rm -rf --", stage)
		_ = s.run(ctx, &text, 0, nil, io.Discard) // the first failure is the one to tell
	}
	return err
}

// Remove deletes files in folders below dir, and the folders that this leaves empty.
func (s Sandbox) Remove(ctx context.Context, dir string, files Tree) error {
	for _, batch := range batches(files) {
		var text script
		text.call("enter", dir)
		for _, e := range batch {
			text.call("remove", e.Path)
		}
		if err := s.run(ctx, &text, 0, nil, io.Discard); err != nil {
			return err
		}
	}
	return nil
}
