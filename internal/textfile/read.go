// Package textfile reads and rewrites small text files, in the encodings that
// editors save them in.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize bounds a file. A fully commented Hermes configuration is a tenth of it.
const MaxSize = 1 << 20

// ErrNotRegular reports a directory, pipe or device in place of a file.
var ErrNotRegular = errors.New("not a regular file")

// A LineError is a fault in a file's text. It never quotes a value, which
// could be a secret.
type LineError struct {
	Line  int
	Cause string
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// A File is what one path held at one moment.
type File struct {
	Path   string
	Exists bool  // also true when that could not be ruled out
	Err    error // why an existing file could not be read
	data   []byte
}

// Read reads the file at path. A missing file is empty, and no error.
func Read(path string) File {
	data, err := readRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(path); err != nil {
			return File{Path: path}
		}
		err = errors.New("a symbolic link to a file that does not exist")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return File{Path: path, Exists: true, Err: err, data: data}
}

func readRegular(path string) ([]byte, error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	buf := bytes.NewBuffer(make([]byte, 0, min(info.Size(), MaxSize)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(f, MaxSize+1)); err != nil {
		return nil, err
	}
	if buf.Len() > MaxSize {
		return nil, errors.New("larger than the limit of 1 MiB")
	}
	return buf.Bytes(), nil
}

// Changed reports whether reading the path now gives something else. It
// compares contents, because size and time miss two quick edits of one length.
func (f File) Changed() bool {
	now := Read(f.Path)
	return now.Exists != f.Exists || (now.Err == nil) != (f.Err == nil) || !bytes.Equal(now.data, f.data)
}

// Decode returns a file's bytes as text. A byte-order mark selects UTF-8 or UTF-16, and is
// dropped. A stray byte in UTF-8 stays as it is, for the parser to judge.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these decoders never fail
	return text
}

// StrayByte is the [LineError] cause for a name or value that is not UTF-8.
const StrayByte = "a byte that is not UTF-8 (save the file as UTF-8)"

// Text returns the contents as [Decode] does, with LF line ends.
func (f File) Text() (string, error) {
	if f.Err != nil {
		return "", f.Err
	}
	text := strings.ReplaceAll(strings.ReplaceAll(string(Decode(f.data)), "\r\n", "\n"), "\r", "\n")
	text = strings.ReplaceAll(text, "\n\ufeff", "\n") // joining two files leaves a mark in the middle
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", &LineError{1 + strings.Count(before, "\n"), "a NUL byte, so this is not UTF-8 text"}
	}
	return text, nil
}
