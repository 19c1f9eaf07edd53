package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A Stage is a file or folder on its way to this machine. Nothing is seen at its
// destination before [Stage.Commit], and nothing that it is given can leave the nearest
// folder there that existed.
type Stage struct {
	root *os.Root
	// temp is a private folder in root, and dest the destination's path from root.
	temp, dest string
}

// Stage begins to write at a destination that [Host.Look] resolved.
func (Host) Stage(dest string) (*Stage, error) {
	dir := dest
	for {
		info, err := os.Lstat(dir)
		if err == nil && info.IsDir() || dir == filepath.Dir(dir) {
			break
		}
		if err == nil && dir != dest {
			return nil, errConflict(dir)
		}
		dir = filepath.Dir(dir)
	}
	root, err := openRoot(dir)
	if err != nil {
		return nil, hostError(err)
	}
	s := &Stage{root: root, temp: stageName()}
	if s.dest, err = filepath.Rel(dir, dest); err == nil {
		err = root.Mkdir(s.temp, 0o700)
	}
	if err != nil {
		root.Close()
		return nil, hostError(&fs.PathError{Op: "writing in", Path: dir, Err: errors.Unwrap(err)})
	}
	return s, nil
}

func openRoot(dir string) (*os.Root, error) {
	// With the dot, the system refuses a named pipe instead of waiting on it.
	root, err := os.OpenRoot(dir + string(filepath.Separator) + ".")
	if err != nil {
		return nil, err
	}
	top, err := root.Open(".")
	if err == nil {
		defer top.Close()
		if isAt(top, Entry{Path: dir, Mode: fs.ModeDir}) {
			return root, nil
		}
		err = errChanged(dir)
	}
	root.Close()
	return nil, err
}

func (s *Stage) staged(name string) string { return filepath.Join(s.temp, "new", name) }

// Write adds a regular file of a tree. The path "." stands for the destination itself.
func (s *Stage) Write(e Entry, fill func(io.Writer) error) error {
	file, err := s.root.OpenFile(s.staged(e.Path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return hostError(err)
	}
	if err = fill(file); err == nil {
		err = file.Chmod(permissions(e.Mode))
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return hostError(err)
}

// make adds a folder or a link.
func (s *Stage) make(e Entry) error {
	name := s.staged(e.Path)
	if !e.Mode.IsDir() {
		return hostError(s.root.Symlink(e.Link, name))
	}
	if err := s.root.Mkdir(name, 0o700); err != nil {
		return hostError(err)
	}
	return hostError(s.root.Chmod(name, permissions(e.Mode)))
}

// Commit moves what was written into place. Folders that exist keep their modes and their
// other files.
func (s *Stage) Commit() error {
	var moves [][2]string
	if err := s.plan(s.staged("."), s.dest, &moves); err != nil {
		return hostError(err)
	}
	if err := s.root.MkdirAll(filepath.Dir(s.dest), 0o755); err != nil {
		return hostError(err)
	}
	for _, move := range moves {
		if err := s.root.Rename(move[0], move[1]); err != nil {
			return hostError(err)
		}
	}
	return nil
}

// plan finds the renames that merge from into to, so that a conflict stops all of them.
func (s *Stage) plan(from, to string, moves *[][2]string) error {
	source, err := s.root.Lstat(from)
	if err != nil {
		return err
	}
	switch existing, err := s.root.Lstat(to); {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !source.IsDir() && !existing.IsDir():
		*moves = append(*moves, [2]string{from, to})
		return nil
	case err != nil:
		return err
	case source.IsDir() != existing.IsDir():
		return errConflict(filepath.Join(s.root.Name(), to))
	}
	folder, err := s.root.Open(from + string(filepath.Separator) + ".")
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	folder.Close()
	for _, name := range names {
		if err == nil {
			err = s.plan(filepath.Join(from, name), filepath.Join(to, name), moves)
		}
	}
	return err
}

// Close removes whatever was not committed.
func (s *Stage) Close() error { return errors.Join(s.root.RemoveAll(s.temp), s.root.Close()) }
