package transfer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxSize keeps the sum of a tree's sizes from overflowing.
	maxSize = 1 << 44
	// maxListing bounds the memory that a folder's names take.
	maxListing = 32 << 20
	// maxDescribed is the most paths that sandbox.bash gives to one ls.
	maxDescribed = 10_000
)

// Look resolves a path that starts with / or ~, and moves none of its content. It also
// returns the home, as the sandbox claims that it is.
func (s Sandbox) Look(ctx context.Context, name string) (e Entry, home string, err error) {
	var text script
	text.call("look", name)
	err = s.read(ctx, &text, 0, func(output *bufio.Reader) error {
		f := fields{from: output, left: 6 * MaxPath}
		resolved, line := f.next(), f.next()
		if home = f.next(); f.err != nil {
			return f.err
		}
		if !path.IsAbs(resolved) || resolved != path.Clean(resolved) || len(resolved) > MaxPath {
			return errNonsense
		}
		e = Entry{Path: resolved, Missing: true}
		if line != "" {
			if e, err = parseLong(resolved, line); err != nil {
				return err
			}
		}
		e.above = path.Dir(resolved)
		for f.more() {
			switch key, value := f.next(), f.next(); key {
			case "above":
				f.require(value == "/" || path.IsAbs(value) && strings.HasPrefix(resolved, value+"/"))
				e.above = value
			case "tar":
				e.hasTar = value != ""
			}
		}
		return f.err
	})
	return e, home, err
}

// List returns what a folder holds, and the folders in it that could not be read.
func (s Sandbox) List(ctx context.Context, dir string) (tree Tree, closed []string, _ error) {
	var text script
	text.call("enter", dir)
	text.call("list_all")
	l, err := s.readListing(ctx, &text, dir)
	if err != nil {
		return nil, nil, err
	}
	// Only a new name directly inside a listed folder is admitted, so no entry lies outside
	// the tree, or behind a link.
	isDir := map[string]bool{".": true}
	for _, e := range l.tree {
		if _, seen := isDir[e.Path]; seen || !isDir[path.Dir(e.Path)] {
			return nil, nil, errNonsense
		}
		isDir[e.Path] = e.Mode.IsDir()
	}
	if slices.ContainsFunc(l.closed, func(name string) bool { return !isDir[name] }) {
		return nil, nil, errNonsense
	}
	return l.tree, l.closed, nil
}

// A Survey says what a folder in a sandbox has at some paths.
type Survey struct {
	// Found has those that exist, and are not behind a link. The folder itself is ".".
	Found map[string]Entry
	// Closed has the folders among them that cannot be changed.
	Closed []string
}

// CanWrite reports whether the folders on the way to a path allow a file to be put there.
func (s Survey) CanWrite(name string) bool {
	dir := path.Dir(name)
	for s.Found[dir].Path == "" && dir != "." {
		dir = path.Dir(dir)
	}
	return s.Found[dir].Mode.IsDir() && !slices.Contains(s.Closed, dir)
}

// Survey looks at paths below a folder that [Sandbox.Look] found. They must include the
// folders on the way to each.
func (s Sandbox) Survey(ctx context.Context, dir Entry, paths []string) (Survey, error) {
	survey := Survey{Found: map[string]Entry{".": {Mode: fs.ModeDir}}}
	if dir.Missing || len(paths) == 0 {
		return survey, nil
	}
	var text script
	text.call("enter", dir.Path)
	text.callOn("survey", paths)
	text.call("flush")
	l, err := s.readListing(ctx, &text, dir.Path)
	if err != nil {
		return Survey{}, err
	}
	for _, e := range l.tree {
		if survey.Found[path.Dir(e.Path)].Mode.IsDir() {
			survey.Found[e.Path] = e
		}
	}
	survey.Closed = l.closed
	return survey, nil
}

// readListing runs a script that describes entries of dir, and sorts them.
func (s Sandbox) readListing(ctx context.Context, text *script, dir string) (l listing, _ error) {
	err := s.read(ctx, text, 0, func(output *bufio.Reader) error {
		l.fields = fields{from: output, left: maxListing}
		for l.more() {
			l.readRecord()
			if len(l.tree)+len(l.closed) > MaxEntries || l.left < 0 {
				return errTooMany(dir)
			}
		}
		return l.err
	})
	slices.SortFunc(l.tree, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return l, err
}

// fields reads zero-terminated fields, up to a total size. Its first error sticks.
type fields struct {
	from *bufio.Reader
	left int
	err  error
}

func (f *fields) next() string {
	var field strings.Builder
	for f.err == nil {
		part, err := f.from.ReadSlice(0)
		field.Write(part)
		switch f.left -= len(part); {
		case f.left < 0:
			f.err = errNonsense
		case err == nil:
			return strings.TrimSuffix(field.String(), "\x00")
		case !errors.Is(err, bufio.ErrBufferFull):
			f.err = err
		}
	}
	return ""
}

func (f *fields) more() bool {
	if f.err != nil {
		return false
	}
	_, err := f.from.Peek(1)
	return !errors.Is(err, io.EOF)
}

func (f *fields) require(ok bool) {
	if !ok && f.err == nil {
		f.err = errNonsense
	}
}

type listing struct {
	fields
	tree   Tree
	closed []string
}

func (l *listing) readRecord() {
	switch l.next() {
	case "link":
		l.add(Entry{Path: l.next(), Mode: fs.ModeSymlink, Link: l.next()})
	case "found":
		name, line, target := l.next(), l.next(), l.next()
		e := Entry{Path: name, Mode: fs.ModeSymlink, Link: target}
		if !strings.HasPrefix(line, "l") {
			var err error
			e, err = parseLong(name, line)
			l.require(err == nil)
		}
		l.add(e)
	case "closed":
		l.closed = append(l.closed, path.Clean(l.next()))
	case "ls":
		var names []string
		for name := l.next(); name != "" && l.err == nil; name = l.next() {
			names = append(names, name)
			l.require(len(names) <= maxDescribed)
		}
		slices.Sort(names) // as ls does
		lines := l.next()
		for _, name := range names {
			var line string
			line, lines, _ = strings.Cut(lines, "\n")
			e, err := parseLong(name, line)
			l.require(err == nil)
			l.add(e)
		}
	default:
		l.require(false)
	}
}

func (l *listing) add(e Entry) {
	e.Path = strings.TrimPrefix(e.Path, "./")
	l.require(e.Path != "." && e.Path == path.Clean(e.Path) && filepath.IsLocal(e.Path))
	l.require(len(e.Path) <= MaxPath && len(e.Link) <= MaxPath)
	l.tree = append(l.tree, e)
}

// parseLong reads a line of ls -ldn, which is the only stat that POSIX has.
func parseLong(name, line string) (Entry, error) {
	columns := strings.Fields(line[:min(len(line), 200)])
	if len(columns) < 5 || len(columns[0]) < 10 {
		return Entry{}, errNonsense
	}
	e := Entry{Path: name}
	for _, letter := range []byte(columns[0][1:10]) {
		if e.Mode <<= 1; !strings.ContainsRune("-ST", rune(letter)) {
			e.Mode |= 1
		}
	}
	switch columns[0][0] {
	case '-':
		size, err := strconv.ParseInt(columns[4], 10, 64)
		if err != nil || size < 0 || size > maxSize {
			return Entry{}, errNonsense
		}
		e.Size, e.owner = size, columns[2]+":"+columns[3]
		e.inPlace = columns[1] != "1" || strings.HasSuffix(columns[0], "+")
	case 'd':
		e.Mode |= fs.ModeDir
	case 'l': // it was no link a moment ago
		return Entry{}, errChanged(name)
	case 'p':
		e.Mode |= fs.ModeNamedPipe
	case 's':
		e.Mode |= fs.ModeSocket
	default:
		e.Mode |= fs.ModeDevice
	}
	return e, nil
}
