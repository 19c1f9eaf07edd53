package plugins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
)

// An Inventory is a user's plugins at one moment.
type Inventory struct {
	// Plugins are in order of name.
	Plugins []*Installed
	// Problem says why the user's own plugins or grants may be missing.
	Problem error
	// Managed is what the administrator's plugins add to the policy.
	Managed config.ManagedPlugins

	watched []statefile.Stamp
}

// Scan lists the plugins of the profile in a directory. It opens no plugin that is on record.
func Scan(profile string) *Inventory { return store{dir: profile}.scan() }

func (s store) scan() *Inventory {
	inv := &Inventory{}
	inv.watch(s.indexPath(), s.folders())
	folders, err := os.ReadDir(s.folders())
	if isAbsent(err) {
		if !s.managed {
			return inv
		}
		err = nil
	}
	index, indexErr := s.readIndex()
	if indexErr != nil && !s.managed {
		indexErr = fmt.Errorf("none of your plugins is enabled, because %w", indexErr)
	}
	inv.Problem = errors.Join(err, indexErr)

	for _, folder := range folders {
		if index.Plugins[folder.Name()] == nil {
			inv.addCopied(s, folder.Name())
		}
	}
	for name, record := range index.Plugins {
		// A user removes a plugin by deleting its folder. A managed one without a folder is half copied.
		if s.managed || slices.ContainsFunc(folders, func(folder fs.DirEntry) bool { return folder.Name() == name }) {
			inv.Plugins = append(inv.Plugins, record)
		}
	}
	sortByName(inv.Plugins)
	return inv
}

func sortByName(plugins []*Installed) {
	slices.SortFunc(plugins, func(a, b *Installed) int { return strings.Compare(a.Manifest.Name, b.Manifest.Name) })
}

func (inv *Inventory) watch(paths ...string) {
	for _, path := range paths {
		inv.watched = append(inv.watched, statefile.StampOf(path))
	}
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

// addCopied adds the plugin in a folder that has no record, if there is one.
func (inv *Inventory) addCopied(s store, folder string) {
	inv.watch(s.folder(folder))
	copied := s.unrecorded(folder)
	if copied == nil {
		return
	}
	inv.watch(copied.Files()...)
	m, err := copied.readManifest()
	switch {
	case err != nil:
		copied.Fault = copied.errDamaged(err)
	case m.Name != folder:
		copied.Fault = abi.Errorf(abi.NotConfigured, "the plugin in %s is named %s, and its folder must have that name",
			s.folder(folder), m.Name).WithHint("%s", copied.hint("rename the folder", "rename the folder"))
	default:
		copied.Manifest = m
	}
	switch {
	case backend.CheckName(folder) == nil:
		inv.Plugins = append(inv.Plugins, copied)
	case m.Name != "" && !s.managed: // no command could name it
		inv.Problem = errors.Join(inv.Problem, copied.Fault)
	}
}

// unrecorded returns the plugin in a folder that has no record, or nil if the folder is
// Hermes's. A Python plugin may have WebAssembly of its own.
func (s store) unrecorded(name string) *Installed {
	dir := s.folder(name)
	modules := modulesIn(dir)
	if len(modules) == 0 || isPresent(filepath.Join(dir, "__init__.py")) {
		return nil
	}
	copied := &Installed{
		Manifest: abi.Manifest{Name: name}, FileName: modules[max(0, slices.Index(modules, name+".wasm"))],
		ManifestBeside: isPresent(filepath.Join(dir, ManifestFile)),
	}
	s.restore(copied)
	return copied
}

// copiedAt returns the module beside its plugin.yaml in a plugin's own folder, if source is that folder.
func (s store) copiedAt(name, source string) *Installed {
	copied := s.unrecorded(name)
	if copied == nil || !copied.ManifestBeside || paths.Resolve(source) != paths.Resolve(s.folder(name)) {
		return nil
	}
	return copied
}

func isPresent(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readManifest reads no further than the manifest, if that comes first.
func (i *Installed) readManifest() (abi.Manifest, error) {
	if i.ManifestBeside {
		return parseManifestFile(i.manifestPath())
	}
	file, _, err := openRegular(i.Path)
	if err != nil {
		return abi.Manifest{}, err
	}
	defer file.Close()
	if text, err := wasm.LeadingManifest(file); err == nil {
		return manifest.Parse(text)
	}
	f, err := Read(i.Path)
	if err != nil {
		return abi.Manifest{}, fmt.Errorf("%w, and there is no %s beside it", err, ManifestFile)
	}
	return f.manifest, nil
}

func parseManifestFile(path string) (abi.Manifest, error) {
	text, err := readManifest(path)
	if err != nil {
		return abi.Manifest{}, err
	}
	m, err := manifest.Parse(text)
	if err != nil {
		return abi.Manifest{}, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}
