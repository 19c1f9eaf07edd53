package transfer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	// maxSize keeps the sum of a tree's sizes from overflowing.
	maxSize = 1 << 44
	// maxListing bounds the memory that a folder's names take.
	maxListing = 32 << 20
)

// Look resolves a path that starts with / or ~, and moves none of its content. It also
// returns the home, as the sandbox claims that it is.
func (s Sandbox) Look(ctx context.Context, name string) (e Entry, home string, err error) {
	var text script
	text.call("look", name)
	err = s.read(ctx, &text, 0, func(output *bufio.Reader) error {
		f := fields{from: output, left: 4 * MaxPath}
		resolved, line := f.next(), f.next()
		if home = f.next(); f.err != nil {
			return f.err
		}
		if !path.IsAbs(resolved) || resolved != path.Clean(resolved) || len(resolved) > MaxPath {
			return errNonsense
		}
		if line == "" {
			e = Entry{Path: resolved, Missing: true}
			return nil
		}
		e, err = parseLong(resolved, line)
		return err
	})
	return e, home, err
}

// List returns what a folder holds, and the folders in it that could not be read.
func (s Sandbox) List(ctx context.Context, dir string) (tree Tree, closed []string, _ error) {
	var text script
	text.call("enter", dir)
	text.call("list .")
	l := listing{isDir: map[string]bool{".": true}}
	err := s.read(ctx, &text, 0, func(output *bufio.Reader) error {
		l.fields = fields{from: output, left: maxListing}
		for l.err == nil {
			if _, err := output.Peek(1); errors.Is(err, io.EOF) {
				return nil
			}
			l.readRecord()
			if len(l.tree)+len(l.closed) > MaxEntries || l.left < 0 {
				return errTooMany(dir)
			}
		}
		return l.err
	})
	return l.tree, l.closed, err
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

func (f *fields) require(ok bool) {
	if !ok && f.err == nil {
		f.err = errNonsense
	}
}

type listing struct {
	fields
	tree   Tree
	closed []string
	isDir  map[string]bool // has every path so far
}

func (l *listing) readRecord() {
	switch l.next() {
	case "link":
		l.add(Entry{Path: l.next(), Mode: fs.ModeSymlink, Link: l.next()})
	case "closed":
		dir := path.Clean(l.next())
		l.require(l.isDir[dir])
		l.closed = append(l.closed, dir)
	case "ls":
		var names []string
		for name := l.next(); name != "" && l.err == nil; name = l.next() {
			names = append(names, name)
			l.require(len(names) <= 200)
		}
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

// add admits only a new name directly inside a folder that it has admitted, so no entry
// lies outside the tree, or behind a link.
func (l *listing) add(e Entry) {
	e.Path = strings.TrimPrefix(e.Path, "./")
	_, seen := l.isDir[e.Path]
	l.require(!seen && e.Path == path.Clean(e.Path) && filepath.IsLocal(e.Path) && l.isDir[path.Dir(e.Path)] &&
		len(e.Path) <= MaxPath && len(e.Link) <= MaxPath)
	l.isDir[e.Path] = e.Mode.IsDir()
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
		e.Size = size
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
