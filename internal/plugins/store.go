package plugins

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
)

const indexFormat = 1

// A store is a profile's directory, or the managed one. Modules are under plugins, which Hermes
// shares, and all that is known of them is in one index, so that a run reads one file for any
// number. The index names no path, so a store can be copied.
type store struct {
	dir     string
	managed bool // every user must be able to read it
}

func (s store) folders() string           { return filepath.Join(s.dir, "plugins") }
func (s store) folder(name string) string { return filepath.Join(s.folders(), name) }
func (s store) indexPath() string         { return filepath.Join(s.dir, "hermbox", "plugins.json") }

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

type index struct {
	Plugins map[string]*Installed `json:"plugins"`
	// Pending is saved before its module is renamed into place, and counts from the moment
	// that it has been. So one rename replaces the module, its record and its grant.
	Pending *Installed `json:"pending,omitempty"`
}

// readIndex returns an index with nothing pending. It is empty if there is an error.
func (s store) readIndex() (index, error) {
	ix, err := statefile.Load[index](s.indexPath(), indexFormat)
	if isAbsent(err) {
		err = nil
	}
	if ix.Plugins == nil {
		ix.Plugins = map[string]*Installed{}
	}
	if pending := ix.Pending; pending != nil {
		s.restore(pending)
		if module, err := readFile(pending.Path, MaxSize); err == nil && digestOf(module) == pending.SHA256 {
			ix.Plugins[pending.Manifest.Name] = pending
		}
		ix.Pending = nil
	}
	isInvalid := func(name string, record *Installed) bool {
		return record == nil || record.Manifest.Name != name || backend.CheckName(name) != nil || record.SHA256 == ""
	}
	maps.DeleteFunc(ix.Plugins, isInvalid)
	for _, record := range ix.Plugins {
		s.restore(record)
	}
	return ix, err
}

// restore puts back what JSON does not keep.
func (s store) restore(record *Installed) {
	record.Path = filepath.Join(s.folder(record.Manifest.Name), filepath.Base(record.FileName))
	record.Managed = s.managed
	for name, setting := range record.Manifest.Settings {
		if number, ok := setting.Default.(float64); ok && setting.Type == "int" {
			setting.Default = int(number)
			record.Manifest.Settings[name] = setting
		}
	}
}

func (s store) saveIndex(ix index) error {
	if !s.managed {
		return statefile.Save(s.indexPath(), indexFormat, ix)
	}
	// No user may meet it while it is private, nor empty after a power cut.
	staged := s.indexPath() + ".new"
	defer os.Remove(staged)
	if err := statefile.Save(staged, indexFormat, ix); err != nil {
		return err
	}
	text, err := os.ReadFile(staged)
	if err != nil {
		return err
	}
	if err := s.writeDurably(staged, text); err != nil {
		return err
	}
	return os.Rename(staged, s.indexPath())
}

// errConflict means that a plugin is no longer as it was when a change was decided.
var errConflict = errors.New("another process changed the plugin")

// change calls f under the lock, if the named plugin is still as seen. The lock is not
// held while a person decides, or an open question would keep another from disabling.
func (s store) change(ctx context.Context, name string, seen *Installed, f func(index) error) error {
	lock := s.indexPath() + ".lock"
	if err := s.makeDir(filepath.Dir(lock)); err != nil {
		return err
	}
	unlock, err := statefile.Lock(ctx, lock)
	if err != nil {
		return err
	}
	defer unlock()
	if s.managed {
		defer os.Remove(lock) // it is private, and would stop a copy
	}
	ix, err := s.readIndex()
	if err != nil && !errors.Is(err, statefile.ErrDamaged) {
		return err
	}
	if !seen.Same(s.scan().find(name)) {
		return errConflict
	}
	if seen == nil {
		delete(ix.Plugins, name) // its folder was deleted by hand, and its grant must not return
	}
	return f(ix)
}

// put stores a module with its record. Wherever it stops, the old pair or the new is in force.
func (s store) put(ix index, record *Installed, module []byte) error {
	s.restore(record)
	// Beside the folders, a leftover cannot make one of them look like Hermes's.
	staged := filepath.Join(s.folders(), ".hermbox-staged")
	defer os.Remove(staged)
	if err := s.writeDurably(staged, module); err != nil {
		return err
	}
	ix.Pending = record
	if err := s.saveIndex(ix); err != nil {
		return err
	}
	if err := s.makeDir(filepath.Dir(record.Path)); err != nil {
		return err
	}
	if err := os.Rename(staged, record.Path); err != nil {
		return err
	}
	ix.Plugins[record.Manifest.Name], ix.Pending = record, nil
	_ = s.saveIndex(ix) // it is installed already; this only spares readers a digest
	return nil
}

func (s store) writeDurably(path string, data []byte) error {
	if err := s.makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	os.Remove(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && s.managed {
		err = file.Chmod(0o644)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// makeDir makes a folder of the store. A managed one is open to all whatever the umask, but the
// managed directory itself and those above it are left as they are if they exist.
func (s store) makeDir(dir string) error {
	if !s.managed {
		return os.MkdirAll(dir, 0o700)
	}
	if len(dir) <= len(s.dir) && isPresent(dir) {
		return nil
	}
	if err := s.makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// saveGrant stores the record of a plugin whose files are in place. They may have been copied
// there under any umask.
func (s store) saveGrant(ix index, record *Installed) error {
	if s.managed {
		if err := s.makeDir(filepath.Dir(record.Path)); err != nil {
			return err
		}
		for _, path := range record.Files() {
			if err := os.Chmod(path, 0o644); err != nil {
				return err
			}
		}
	}
	ix.Plugins[record.Manifest.Name] = record
	return s.saveIndex(ix)
}

// checkFolderUnused refuses a folder that holds something other than a plugin of ours.
func (s store) checkFolderUnused(name string) error {
	entries, err := os.ReadDir(s.folder(name))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil
	}
	return abi.Errorf(abi.Denied, "%s is not hermbox's: it looks like a plugin of Hermes itself", s.folder(name)).
		WithHint("move it away, or install in another profile")
}

// remove ends the grant first. It deletes no file but the module, its signature and its manifest,
// and nothing through a link.
func (s store) remove(ix index, record *Installed) error {
	name := record.Manifest.Name
	delete(ix.Plugins, name)
	if err := s.saveIndex(ix); err != nil {
		return err
	}
	if info, err := os.Lstat(s.folder(name)); err == nil && info.IsDir() {
		if err := os.Remove(record.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		os.Remove(record.Path + SignatureSuffix)
		if m, _ := parseManifestFile(record.manifestPath()); record.ManifestBeside || m.Name == name {
			os.Remove(record.manifestPath()) // alone, it would make the folder look like Hermes's
		}
	}
	os.Remove(s.folder(name)) // unless something else is in it
	return nil
}
