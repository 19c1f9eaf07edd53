package plugins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
)

// An Inventory is a profile's plugins at one moment.
type Inventory struct {
	// Plugins are in order of name.
	Plugins []*Installed
	// Problem says why plugins or grants may be missing.
	Problem error

	watched []statefile.Stamp
}

// Scan lists the plugins of the profile in a directory. It opens no plugin that is on record.
func Scan(profile string) *Inventory {
	s := store(profile)
	inv := &Inventory{watched: []statefile.Stamp{statefile.StampOf(s.indexPath()), statefile.StampOf(s.folders())}}
	folders, err := os.ReadDir(s.folders())
	if errors.Is(err, fs.ErrNotExist) {
		return inv
	}
	index, indexErr := s.readIndex()
	if indexErr != nil {
		indexErr = fmt.Errorf("no plugin is enabled, because %w", indexErr)
	}
	inv.Problem = errors.Join(err, indexErr)

	for _, folder := range folders {
		name := folder.Name()
		if backend.CheckName(name) != nil {
			continue
		}
		if record := index.Plugins[name]; record != nil {
			inv.Plugins = append(inv.Plugins, record)
			continue
		}
		inv.watched = append(inv.watched, statefile.StampOf(s.folder(name)))
		if copied := s.unrecorded(name); copied != nil {
			inv.watched = append(inv.watched, statefile.StampOf(copied.Path))
			if err := copied.readManifest(); err != nil {
				copied.Fault = abi.Errorf(abi.NotConfigured, "the plugin %s is damaged: %s: %w",
					name, copied.Path, err).
					WithHint("install it again, or run `hermbox plugins remove %s`", name)
			}
			inv.Plugins = append(inv.Plugins, copied)
		}
	}
	return inv
}

// Stale reports whether a plugin has been installed, enabled, disabled or removed since.
// Its cost does not grow with the plugins on record.
func (inv *Inventory) Stale() bool { return slices.ContainsFunc(inv.watched, statefile.Stamp.Changed) }

func (inv *Inventory) find(name string) *Installed {
	for _, installed := range inv.Plugins {
		if installed.Manifest.Name == name {
			return installed
		}
	}
	return nil
}

// unrecorded returns the plugin in a folder that has no record, or nil if the folder is
// Hermes's. A Python plugin may have WebAssembly of its own.
func (s store) unrecorded(name string) *Installed {
	dir := s.folder(name)
	modules := modulesIn(dir)
	if len(modules) == 0 {
		return nil
	}
	if _, err := os.Lstat(filepath.Join(dir, "__init__.py")); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	file := modules[max(0, slices.Index(modules, name+".wasm"))]
	return &Installed{Manifest: abi.Manifest{Name: name}, FileName: file, Path: filepath.Join(dir, file)}
}

// readManifest reads no further than the manifest, if that comes first.
func (i *Installed) readManifest() error {
	file, _, err := openRegular(i.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	var m abi.Manifest
	if text, leadErr := wasm.LeadingManifest(file); leadErr == nil {
		m, err = manifest.Parse(text)
	} else if f, readErr := Read(i.Path); readErr == nil {
		m = f.manifest
	} else {
		err = leadErr
	}
	if err != nil {
		return err
	}
	if m.Name != i.Manifest.Name {
		return fmt.Errorf("its manifest names it %s, and its folder must have that name", m.Name)
	}
	i.Manifest = m
	return nil
}
