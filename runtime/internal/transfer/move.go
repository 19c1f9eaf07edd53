package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A move takes one entry of a [Stage] to its place in a folder that exists. Its methods
// are given that folder.
type move struct {
	dir, name, stage string
	// old is what it replaces, if anything.
	old fs.FileInfo
	// inPlace is set if the old file is written over, because a rename would lose something.
	inPlace bool
	// onlyForLinks is set if a rename would lose nothing but the old file's other names.
	onlyForLinks bool
	// needless is set if the old file stays, since it has the content already.
	needless bool
	// applied is set once there is something to undo.
	applied bool
}

func (m *move) path() string    { return filepath.Join(m.dir, m.name) }
func (m *move) arrived() string { return filepath.Join(m.stage, "new", m.name) }
func (m *move) saved() string   { return filepath.Join(m.stage, "old", m.name) }

// inherit makes a new file like the one that it replaces, if it can.
func (m *move) inherit(file *os.File) {
	err := copyOwner(file, m.old)
	if err == nil {
		err = file.Chmod(m.old.Mode().Perm())
	}
	alike := err == nil && !hasACL(m.path())
	m.inPlace = !alike || linkCount(m.old) > 1
	m.onlyForLinks = alike && m.inPlace
}

// keepInside has a move write to none of the old file's names that lie outside the destination,
// such as those in a package store or a backup. inside is the number of the others.
func (m *move) keepInside(inside int) error {
	switch {
	case linkCount(m.old) <= inside:
	case m.changesNothing():
		m.needless = true
	case m.onlyForLinks:
		m.inPlace = false
	default:
		return errCannotKeep(m.path())
	}
	return nil
}

func (m *move) changesNothing() bool {
	digest := m.digest()
	return digest != nil && bytes.Equal(digest, digestOf(m.path()))
}

// backUp does all that is likely to fail, and changes nothing.
func (m *move) backUp(root *os.Root) error {
	if m.needless {
		return nil
	}
	now, err := root.Lstat(m.name)
	if errors.Is(err, fs.ErrNotExist) && !m.inPlace {
		m.old = nil
		return nil
	}
	if err != nil || m.old == nil || now.Mode() != m.old.Mode() {
		return errChanged(m.path())
	}
	m.old = now
	if now.Mode()&fs.ModeSymlink != 0 {
		target, err := root.Readlink(m.name)
		if err != nil {
			return err
		}
		return root.Symlink(target, m.saved())
	}
	if !m.inPlace {
		// A file that cannot be linked to, such as one that is itself a mount, is written in place.
		err := root.Link(m.name, m.saved())
		if err == nil || !now.Mode().IsRegular() {
			return err
		}
		m.inPlace = true
	}
	old, err := m.openOld(root)
	if errors.Is(err, fs.ErrPermission) {
		if m.needless = m.changesNothing(); m.needless {
			return nil
		}
		return errCannotKeep(m.path())
	} else if err != nil {
		return err
	}
	defer old.Close()
	saved, err := root.OpenFile(m.saved(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(saved, old)
	return errors.Join(err, saved.Close())
}

// checkAgreement fails if two names of one file are to get different content.
func checkAgreement(moves []*move) error {
	byInode := map[uint64]*move{}
	for _, m := range moves {
		if !m.inPlace {
			continue
		}
		if other := byInode[inodeOf(m.old)]; other != nil && os.SameFile(other.old, m.old) {
			if digest := m.digest(); digest == nil || !bytes.Equal(digest, other.digest()) {
				return errDiverges(m.path())
			}
		}
		byInode[inodeOf(m.old)] = m
	}
	return nil
}

// digest returns that of what has arrived.
func (m *move) digest() []byte { return digestOf(filepath.Join(m.dir, m.arrived())) }

// digestOf returns nil if the file cannot be read.
func digestOf(path string) []byte {
	file, err := open(Entry{Path: path})
	if err != nil {
		return nil
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

// openOld opens the file that is replaced, and no link that has taken its place.
func (m *move) openOld(root *os.Root) (*os.File, error) {
	file, err := root.OpenFile(m.name, os.O_RDWR|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "replacing", Path: m.path(), Err: errors.Unwrap(err)}
	}
	if info, err := file.Stat(); err != nil || !os.SameFile(info, m.old) {
		file.Close()
		return nil, errChanged(m.path())
	}
	return file, nil
}

func (m *move) apply(root *os.Root) error {
	if m.needless {
		return nil
	}
	if m.inPlace {
		return m.overwrite(root, m.arrived())
	}
	err := root.Rename(m.arrived(), m.name)
	m.applied = err == nil
	return err
}

func (m *move) undo(root *os.Root) error {
	switch {
	case !m.applied:
		return nil
	case m.inPlace:
		_ = root.Remove(m.arrived()) // only to make room
		return m.overwrite(root, m.saved())
	case m.old != nil:
		return root.Rename(m.saved(), m.name)
	}
	return root.Rename(m.name, m.arrived())
}

// overwrite cuts the file to size last, so that its space is still there for an undo.
func (m *move) overwrite(root *os.Root, source string) error {
	from, err := open(Entry{Path: filepath.Join(m.dir, source)})
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := m.openOld(root)
	if err != nil {
		return err
	}
	if m.old.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		_ = to.Chmod(m.old.Mode().Perm()) // for anyone who may not, the system drops them on writing
	}
	m.applied = true
	size, err := io.Copy(to, from)
	if err == nil {
		err = to.Truncate(size)
	}
	return errors.Join(err, to.Close())
}
