package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// A Stage is a file or folder on its way to this machine. Nothing is seen at its
// destination before [Stage.Commit], and no link is followed.
//
// What arrives waits in a private folder inside the one that it is for, so that it never
// has to cross from one file system to another. There, "new" holds what arrives, and "old"
// what this replaces, from which a failure is undone.
type Stage struct {
	dest string
	// name is that of the private folders, and parents are the folders that have one.
	name    string
	parents map[string]bool
	// waiting maps each folder that is new to the path at which it waits.
	waiting map[string]string
	moves   []*move
	// keep is set if the private folders hold the only copy of something.
	keep bool

	// Entries come folder by folder, so the last few stay open.
	opened []*os.Root
	// unmasked is the last folder and mode with which a file needed no chmod.
	unmasked struct {
		folder string
		mode   fs.FileMode
	}
}

// Stage begins to write at a destination that [Host.Look] resolved.
func (Host) Stage(dest string) (*Stage, error) {
	s := &Stage{dest: dest, name: stageName(), parents: map[string]bool{}, waiting: map[string]string{}}
	var missing []string
	for dir := filepath.Dir(dest); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			break
		} else if err == nil {
			return nil, errConflict(dir)
		}
		missing = append(missing, dir)
	}
	for _, dir := range slices.Backward(missing) {
		if _, err := s.makeFolder(dir, 0o755); err != nil {
			s.Close()
			return nil, hostError(err)
		}
	}
	return s, nil
}

// in opens a folder, and nothing that has taken its place. The result is good until a few
// more have been opened.
func (s *Stage) in(dir string) (*os.Root, error) {
	if i := slices.IndexFunc(s.opened, func(root *os.Root) bool { return filepath.Clean(root.Name()) == dir }); i >= 0 {
		return s.opened[i], nil
	}
	root, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	if s.opened = slices.Insert(s.opened, 0, root); len(s.opened) > 4 {
		s.opened[4].Close()
		s.opened = s.opened[:4]
	}
	return root, nil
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

// place returns the folder in which an entry for the path to waits, or "" for a folder
// that exists. The move is nil if the entry goes with a new folder.
func (s *Stage) place(to string, isDir bool) (string, *move, error) {
	dir := filepath.Dir(to)
	if folder, isNew := s.waiting[dir]; isNew {
		return folder, nil, nil
	}
	old, err := os.Lstat(to)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", nil, err
	case old.IsDir() != isDir:
		return "", nil, errConflict(to)
	case isDir:
		return "", nil, nil
	}
	if !s.parents[dir] {
		root, err := s.in(dir)
		if err != nil {
			return "", nil, err
		}
		for _, sub := range []string{"", "new", "old"} {
			if err := root.Mkdir(filepath.Join(s.name, sub), 0o700); err != nil {
				return "", nil, &fs.PathError{Op: "writing in", Path: dir, Err: errors.Unwrap(err)}
			}
			s.parents[dir] = true
		}
	}
	m := &move{dir: dir, name: filepath.Base(to), stage: s.name, old: old}
	s.moves = append(s.moves, m)
	return filepath.Join(dir, s.name, "new"), m, nil
}

// Write adds a regular file of a tree. The path "." stands for the destination itself.
func (s *Stage) Write(e Entry, fill func(io.Writer) error) error {
	to := filepath.Join(s.dest, e.Path)
	folder, m, err := s.place(to, false)
	if err != nil {
		return hostError(err)
	}
	root, err := s.in(folder)
	if err != nil {
		return hostError(err)
	}
	replaces, mode := m != nil && m.old != nil && m.old.Mode().IsRegular(), permissions(e.Mode)
	if replaces {
		mode = 0o600
	}
	// O_NONBLOCK means nothing for a regular file, but spares Go setting and clearing it.
	file, err := root.OpenFile(filepath.Base(to), os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, mode)
	if err != nil {
		return hostError(err)
	}
	switch err = fill(file); {
	case err != nil:
	case replaces:
		m.inherit(file)
	default:
		err = s.setMode(file, folder, mode)
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return hostError(err)
}

// setMode corrects what the umask has done to a new file. Most often that is nothing, and
// then it does nothing to the next file of that folder and mode either.
func (s *Stage) setMode(file *os.File, folder string, mode fs.FileMode) error {
	if s.unmasked.folder == folder && s.unmasked.mode == mode {
		return nil
	}
	if info, err := file.Stat(); err != nil || info.Mode() != mode {
		return file.Chmod(mode)
	}
	s.unmasked.folder, s.unmasked.mode = folder, mode
	return nil
}

// make adds a folder or a link.
func (s *Stage) make(e Entry) error {
	to := filepath.Join(s.dest, e.Path)
	if e.Mode.IsDir() {
		parent, err := s.makeFolder(to, 0o700)
		if parent != nil {
			err = setFolderMode(parent, filepath.Base(to), permissions(e.Mode))
		}
		return hostError(err)
	}
	folder, _, err := s.place(to, false)
	if err != nil {
		return hostError(err)
	}
	root, err := s.in(folder)
	if err != nil {
		return hostError(err)
	}
	return hostError(root.Symlink(e.Link, filepath.Base(to)))
}

// setFolderMode keeps the setgid bit that a shared folder passes down.
func setFolderMode(parent *os.Root, name string, mode fs.FileMode) error {
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	return parent.Chmod(name, mode|info.Mode()&fs.ModeSetgid)
}

// makeFolder returns where it has made the folder, or nil if that exists.
func (s *Stage) makeFolder(to string, mode fs.FileMode) (*os.Root, error) {
	folder, _, err := s.place(to, true)
	if folder == "" {
		return nil, err
	}
	parent, err := s.in(folder)
	if err != nil {
		return nil, err
	}
	if err := parent.Mkdir(filepath.Base(to), mode); err != nil {
		return nil, err
	}
	s.waiting[to] = filepath.Join(folder, filepath.Base(to))
	return parent, nil
}

// Commit moves all that was written into place, or none of it. Folders that exist keep
// their modes and their other files, and files their owner, group, mode and hard links.
func (s *Stage) Commit() error {
	if err := s.keepInside(); err != nil {
		return err
	}
	for _, m := range s.moves {
		if err := s.step(m, m.backUp); err != nil {
			return hostError(err)
		}
	}
	if err := checkAgreement(s.moves); err != nil {
		return err
	}
	for i, m := range s.moves {
		if err := s.step(m, m.apply); err != nil {
			return s.undo(s.moves[:i+1], hostError(err))
		}
	}
	return nil
}

// keepInside is for the files of a folder, whose names the sandbox has chosen.
func (s *Stage) keepInside() error {
	var names map[uint64]int
	for _, m := range s.moves {
		if !m.inPlace || m.path() == s.dest || linkCount(m.old) == 1 {
			continue
		}
		if names == nil {
			names = countNames(s.dest)
		}
		if err := m.keepInside(names[inodeOf(m.old)]); err != nil {
			return err
		}
	}
	return nil
}

// countNames returns how many names each file has in a folder, by its inode.
func countNames(dir string) map[uint64]int {
	names := map[uint64]int{}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil && linkCount(info) > 1 {
				names[inodeOf(info)]++
			}
		}
		return nil // a name that cannot be seen counts as one outside
	})
	return names
}

func (s *Stage) step(m *move, f func(*os.Root) error) error {
	root, err := s.in(m.dir)
	if err != nil {
		return err
	}
	return f(root)
}

func (s *Stage) undo(moves []*move, cause error) error {
	result := cause
	for _, m := range slices.Backward(moves) {
		if err := s.step(m, m.undo); err != nil {
			s.keep, result = true, errNotUndone(filepath.Join(m.dir, s.name, "old"), cause)
		}
	}
	return result
}

// Close removes whatever was not committed.
func (s *Stage) Close() (err error) {
	if !s.keep {
		for dir := range s.parents {
			root, removeErr := s.in(dir)
			if removeErr == nil {
				removeErr = root.RemoveAll(s.name)
			}
			err = errors.Join(err, removeErr)
		}
	}
	for _, root := range s.opened {
		root.Close()
	}
	return err
}
