package transfer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
)

// A Host is this machine, as the near end of a transfer.
type Host struct {
	// Shared are the directories that the sandbox can write, with no links in their paths.
	Shared []string
}

// IsShared reports whether the sandbox can write at a resolved path.
func (h Host) IsShared(name string) bool {
	return slices.ContainsFunc(h.Shared, func(dir string) bool { return paths.Within(name, dir) })
}

// Look resolves an absolute path, which need not exist. A link that the sandbox could have
// made may lead only to where the sandbox can write.
func (h Host) Look(name string) (Entry, error) {
	const separator = string(filepath.Separator)
	var resolved, planted string
	links := 0
	for rest := filepath.FromSlash(name); rest != ""; {
		if filepath.IsAbs(rest) {
			volume := filepath.VolumeName(rest)
			resolved, rest = volume+separator, rest[len(volume):]
		}
		step, after, _ := strings.Cut(strings.TrimLeft(rest, separator), separator)
		rest = strings.TrimLeft(after, separator)
		next := filepath.Join(resolved, step)
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return Entry{}, errLoop(name)
		}
		if h.IsShared(resolved) {
			planted = next
		}
		rest = target + separator + rest
	}
	if planted != "" && !h.IsShared(resolved) {
		return Entry{}, abi.Errorf(abi.Denied, "the link %q leads out of the sandbox's directories", planted).
			WithHint("name the place itself")
	}
	info, err := os.Lstat(resolved)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return Entry{Path: resolved, Missing: true}, nil
	case err != nil:
		return Entry{}, hostError(err)
	case info.Mode()&fs.ModeSymlink != 0:
		return Entry{}, errChanged(name)
	}
	return entryOf(resolved, info), nil
}

func entryOf(name string, info fs.FileInfo) Entry {
	e := Entry{Path: name, Mode: info.Mode() & (fs.ModeType | fs.ModePerm), Modified: info.ModTime()}
	if e.Mode.IsRegular() {
		e.Size = info.Size()
	}
	return e
}

// open opens what was found at a resolved path, and nothing that has taken its place.
func open(e Entry) (*os.File, error) {
	// Without O_NONBLOCK, a named pipe would hold the call for ever.
	file, err := os.OpenFile(e.Path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errChanged(e.Path)
	} else if err != nil {
		return nil, hostError(err)
	}
	if !isAt(file, e) {
		file.Close()
		return nil, errChanged(e.Path)
	}
	return file, nil
}

func isAt(file *os.File, e Entry) bool {
	opened, err := file.Stat()
	if err != nil || opened.Mode().Type() != e.Mode.Type() {
		return false
	}
	// Linux says what was opened, which no swap can outrun. Elsewhere the path is walked again.
	if name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())); err == nil {
		return name == e.Path
	}
	resolved, _ := filepath.EvalSymlinks(e.Path) // a failure gives no path
	found, err := os.Lstat(e.Path)
	return err == nil && resolved == e.Path && os.SameFile(opened, found)
}

// Read copies the regular file that [Host.Look] found.
func (Host) Read(e Entry, w io.Writer) error {
	file, err := open(e)
	if err != nil {
		return err
	}
	defer file.Close()
	return Copy(w, file, e)
}

// List returns what a folder holds, without following links. It leaves out each entry
// that keep turns down, with all below it.
func (Host) List(dir Entry, keep func(Entry) bool) (tree Tree, _ error) {
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		folder, err := open(Entry{Path: filepath.Join(dir.Path, queue[0]), Mode: fs.ModeDir})
		if err != nil {
			return nil, err
		}
		infos, err := folder.Readdir(MaxEntries + 1)
		folder.Close()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, hostError(err)
		}
		if len(tree)+len(infos) > MaxEntries {
			return nil, errTooMany(dir.Path)
		}
		slices.SortFunc(infos, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
		for _, info := range infos {
			e := entryOf(path.Join(queue[0], info.Name()), info)
			if e.Mode&fs.ModeSymlink != 0 {
				if e.Link, err = os.Readlink(filepath.Join(dir.Path, e.Path)); err != nil {
					return nil, hostError(err)
				}
			}
			if !keep(e) {
				continue
			}
			if tree = append(tree, e); e.Mode.IsDir() {
				queue = append(queue, e.Path)
			}
		}
	}
	return tree, nil
}

// ReadIn returns a function that copies the files of a folder's tree.
func (h Host) ReadIn(dir string) func(Entry, io.Writer) error {
	return func(e Entry, w io.Writer) error {
		e.Path = filepath.Join(dir, e.Path)
		return h.Read(e, w)
	}
}

// hostError gives a kind to the failures that a user can mend.
func hostError(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return abi.Errorf(abi.LimitExceeded, "this machine's disk is full: %v", err).WithHint("free some space")
	case errors.Is(err, fs.ErrPermission):
		return abi.Errorf(abi.Denied, "%v", err).WithHint("use a path that you have permission for")
	case errors.Is(err, syscall.ENAMETOOLONG):
		return abi.Errorf(abi.Invalid, "a name in the path is too long").WithHint("check the path")
	}
	return err
}
