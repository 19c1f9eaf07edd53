package transfer

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/shellword"
)

// Write puts the e.Size bytes that fill writes at e.Path, which [Sandbox.Look] resolved.
// A file that exists keeps its owner, group and hard links, and e.Mode must be its mode.
func (s Sandbox) Write(ctx context.Context, e Entry, fill func(io.Writer) error) error {
	u := s.newUpload(e, nil, func(_ Entry, w io.Writer) error { return fill(w) })
	if !e.Missing {
		u.existing[path.Base(e.Path)] = e
	}
	return u.run(ctx)
}

// WriteTree puts a tree at dir, which [Sandbox.Look] found to be missing or a folder. All
// of it arrives before any is moved into place. mode is for a folder that is new. Files
// that exist keep their owner, group, mode and hard links.
func (s Sandbox) WriteTree(
	ctx context.Context, dir Entry, mode fs.FileMode, tree Tree, fill func(Entry, io.Writer) error,
) error {
	u, err := s.newTreeUpload(ctx, dir, mode, tree, fill)
	if err != nil {
		return err
	}
	return u.run(ctx)
}

// An upload is files on their way into a sandbox. receive.bash describes its stages.
type upload struct {
	sandbox Sandbox
	hasTar  bool
	// root is a folder that exists. All other paths start there.
	root string
	// prefix is what the paths in tree have before those that fill knows.
	prefix   string
	tree     Tree
	fill     func(Entry, io.Writer) error
	existing map[string]Entry
	// expected, if set, is the digest of what each file may replace. No more of that is kept.
	expected map[string]string

	stages []string
	// waiting maps the path of each entry that is sent to its path in a stage.
	waiting map[string]string
}

func (s Sandbox) newTreeUpload(
	ctx context.Context, dir Entry, mode fs.FileMode, tree Tree, fill func(Entry, io.Writer) error,
) (*upload, error) {
	survey, err := s.Survey(ctx, dir, tree.Paths())
	if err != nil {
		return nil, err
	}
	dir.Mode = mode | fs.ModeDir
	u := s.newUpload(dir, tree, fill)
	u.existing = survey.Found
	return u, nil
}

// newUpload makes dest, and any folders above it that are missing, part of the tree.
func (s Sandbox) newUpload(dest Entry, tree Tree, fill func(Entry, io.Writer) error) *upload {
	u := &upload{
		sandbox: s, hasTar: dest.hasTar, root: dest.Path, tree: tree, fill: fill,
		existing: map[string]Entry{".": {Mode: fs.ModeDir}}, waiting: map[string]string{},
	}
	if dest.Mode.IsDir() && !dest.Missing {
		return u
	}
	name := strings.TrimPrefix(strings.TrimPrefix(dest.Path, dest.above), "/")
	u.root, u.prefix, u.tree = dest.above, name+"/", nil
	for _, folder := range Parents([]string{name}) {
		u.tree = append(u.tree, Entry{Path: folder, Mode: fs.ModeDir | 0o755})
	}
	u.tree = append(u.tree, Entry{Path: name, Mode: dest.Mode, Size: dest.Size})
	for _, e := range tree {
		e.Path = u.prefix + e.Path
		u.tree = append(u.tree, e)
	}
	return u
}

// plan gives each entry its place in a stage, and drops the folders that exist. It returns
// whether one rename that replaces nothing will finish the upload.
func (u *upload) plan() (oneRename bool, _ error) {
	name, stages := stageName(), map[string]bool{}
	var sent Tree
	renames, replaces := 0, false
	for _, e := range u.tree {
		old, exists := u.existing[e.Path]
		switch {
		case exists && old.Mode.IsDir() != e.Mode.IsDir():
			return false, errConflict(path.Join(u.root, e.Path))
		case exists && e.Mode.IsDir():
			continue
		case u.keeps(e):
			e.Mode = old.Mode
		}
		folder, isNew := u.waiting[path.Dir(e.Path)]
		if !isNew {
			stage := path.Join(path.Dir(e.Path), name)
			stages[stage], folder = true, stage+"/new"
			renames, replaces = renames+1, replaces || exists
		}
		u.waiting[e.Path] = folder + "/" + path.Base(e.Path)
		sent = append(sent, e)
	}
	u.tree, u.stages = sent, slices.Sorted(maps.Keys(stages))
	return renames == 1 && !replaces, nil
}

// keeps reports whether e replaces a file whose owner, mode and links must stay.
func (u *upload) keeps(e Entry) bool {
	old, exists := u.existing[e.Path]
	return exists && old.Mode.IsRegular() && e.Mode.IsRegular() && u.expected == nil
}

func (u *upload) run(ctx context.Context) error {
	oneRename, err := u.plan()
	if err != nil || len(u.tree) == 0 {
		return err
	}
	// No byte of an empty file can be held back, so a failure later could not stop the script.
	for _, e := range u.tree {
		if e.Mode.IsRegular() && e.Size == 0 {
			if err := u.copy(ctx, e, io.Discard); err != nil {
				return err
			}
		}
	}
	err = u.send(ctx, oneRename)
	if err == nil && !oneRename {
		err = u.commit(ctx)
	}
	if err != nil {
		u.tidy(ctx)
	}
	return err
}

func (u *upload) script() *script {
	var text script
	text.WriteString(receiving)
	text.call("enter", u.root)
	text.callOn("add_stages", u.stages)
	return &text
}

func (u *upload) copy(ctx context.Context, e Entry, w io.Writer) error {
	e.Path = strings.TrimPrefix(e.Path, u.prefix)
	return u.fill(e, u.sandbox.metered(ctx, w))
}

// send fills the stages, and may commit in the same script.
func (u *upload) send(ctx context.Context, commit bool) error {
	parts, useTar := [][]Entry{u.tree}, u.hasTar && worthTar(u.tree)
	if !useTar {
		// Folders and links go first, so that a large file is the only entry of its batch.
		files, _ := u.tree.Files()
		others := slices.DeleteFunc(slices.Clone(u.tree), func(e Entry) bool { return e.Mode.IsRegular() })
		parts = batches(slices.Concat(others, files))
	}
	for i, batch := range parts {
		text := u.script()
		text.call("begin")
		if i == 0 {
			text.call("make_stages")
		}
		files, size := Tree(batch).Files()
		var produce func(io.Writer) error
		if useTar {
			text.call("extract", "./"+u.lastInArchive())
			size += int64(len(batch)) << 10
			produce = func(w io.Writer) error { return u.archive(ctx, w) }
		} else {
			u.unpack(text, batch)
			produce = func(w io.Writer) error { return u.concatenate(ctx, files, w) }
		}
		if commit && i == len(parts)-1 {
			u.addCommit(text)
		}
		if err := u.sandbox.write(ctx, text, size, produce); err != nil {
			return err
		}
	}
	return nil
}

func (u *upload) lastInArchive() string { return u.stages[0] + "/complete" }

func (u *upload) archive(ctx context.Context, w io.Writer) error {
	archive, now := tar.NewWriter(w), time.Unix(time.Now().Unix(), 0)
	add := func(name string, e Entry) error {
		// GNU's format takes any bytes in a name, and every tar reads it.
		header := tar.Header{Format: tar.FormatGNU, Name: "./" + name, Mode: int64(permissions(e.Mode)), ModTime: now}
		switch {
		case e.Mode.IsDir():
			header.Typeflag = tar.TypeDir
		case e.Mode.IsRegular():
			header.Typeflag, header.Size = tar.TypeReg, e.Size
		default:
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.Link
		}
		return archive.WriteHeader(&header)
	}
	for _, e := range u.tree {
		err := add(u.waiting[e.Path], e)
		if err == nil && e.Size > 0 {
			err = u.copy(ctx, e, archive)
		}
		if err != nil {
			return err
		}
	}
	if err := add(u.lastInArchive(), Entry{Mode: 0o600}); err != nil {
		return err
	}
	return archive.Close()
}

func (u *upload) concatenate(ctx context.Context, files []Entry, w io.Writer) error {
	for _, e := range files {
		if e.Size == 0 {
			continue
		}
		if err := u.copy(ctx, e, w); err != nil {
			return err
		}
	}
	return nil
}

// unpack adds the calls that make a batch without tar, from its files' content on stdin.
func (u *upload) unpack(text *script, batch []Entry) {
	var dirs []string
	byMode := map[string][]string{}
	for _, e := range batch {
		if e.Mode.IsDir() {
			dirs = append(dirs, u.waiting[e.Path])
		}
		if e.Mode&fs.ModeSymlink == 0 {
			byMode[octal(e.Mode)] = append(byMode[octal(e.Mode)], u.waiting[e.Path])
		}
	}
	text.callOn("must mkdir", dirs)
	files, size := Tree(batch).Files()
	alone := len(files) == 1
	if !alone && size > 0 {
		joined := "./" + u.stages[0] + "/batch"
		text.call("receive", joined, size)
		text.call("exec 5<", joined)
	}
	for _, e := range batch {
		switch name := "./" + u.waiting[e.Path]; {
		case e.Mode.IsDir():
		case !e.Mode.IsRegular():
			text.call("must ln -s --", e.Link, name)
		case e.Size == 0:
			text.call("must touch", name)
		case alone:
			text.call("receive", name, e.Size)
		default:
			text.call("piece", name, e.Size)
		}
	}
	for _, mode := range slices.Sorted(maps.Keys(byMode)) {
		text.callOn("must chmod "+mode, byMode[mode])
	}
}

// commit has a script of its own, with no input to be cut, and is not interrupted.
func (u *upload) commit(ctx context.Context) error {
	if ctx.Err() != nil {
		return errInterrupted(ctx)
	}
	text := u.script()
	text.call(fmt.Sprint("claim || fail ", statusCutShort), u.root)
	text.call("begin")
	u.addCommit(text)
	_, size := u.tree.Files()
	return u.sandbox.run(context.WithoutCancel(ctx), text, size+int64(len(u.tree))<<12, nil, io.Discard)
}

func (u *upload) addCommit(text *script) {
	var inPlace []string
	byOwner := map[string][]string{}
	for _, e := range u.tree {
		switch old := u.existing[e.Path]; {
		case u.expected != nil && u.prefix == "" && e.Mode.IsRegular():
			text.call("expect", "./"+e.Path, u.expected[e.Path])
		case !u.keeps(e):
		case old.inPlace:
			inPlace = append(inPlace, u.waiting[e.Path])
		default:
			byOwner[old.owner] = append(byOwner[old.owner], u.waiting[e.Path])
		}
	}
	text.callOn("in_place", inPlace)
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		text.callOn("give "+shellword.Quote(owner), byOwner[owner])
	}
	text.call("commit")
}

// tidy removes the stages that a killed script would have left.
func (u *upload) tidy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	text := u.script()
	text.call("claim && remove_stages")
	_ = u.sandbox.run(ctx, text, 0, nil, io.Discard) // the first failure is the one to tell
}

// permissions leaves a folder open to its owner, who could not otherwise fill or move it.
func permissions(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() {
		return mode.Perm() | 0o700
	}
	return mode.Perm()
}

func octal(mode fs.FileMode) string { return fmt.Sprintf("%03o", uint32(permissions(mode))) }
