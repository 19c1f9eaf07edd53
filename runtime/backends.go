package runtime

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/wasmbackend"
)

// BackendInfo describes a backend.
type BackendInfo struct {
	Name        string         `json:"name"`
	DisplayName string         `json:"display_name"`
	Description string         `json:"description"`
	Version     string         `json:"version,omitempty"`
	Origin      backend.Origin `json:"origin"`
	// Selected marks the backend that terminal.backend names.
	Selected bool `json:"selected"`
	// Enabled is false for a plugin that has no grant, or that a pin refuses by its name,
	// digest or capabilities. Its file and signature are checked only when it is to run.
	Enabled bool `json:"enabled"`
	// Flags are those in effect, which may be fewer than the manifest asks for.
	Flags abi.Flags `json:"flags"`
}

// Backends lists the backends by name. It runs none of them.
func (r *Runtime) Backends() ([]BackendInfo, error) {
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	all := []BackendInfo{}
	for _, entry := range p.backends.All() {
		m := entry.Manifest()
		all = append(all, BackendInfo{
			Name: m.Name, DisplayName: m.DisplayName, Description: m.Description, Version: m.Version,
			Origin:   entry.Origin,
			Selected: strings.EqualFold(m.Name, p.config.String("terminal.backend")),
			Enabled:  p.enabled(entry),
			Flags:    r.flagsOf(p, entry),
		})
	}
	return all, nil
}

func (p *policy) enabled(entry backend.Entry) bool {
	switch entry.Origin {
	case backend.Installed:
		return p.installed[entry.Manifest().Name].record.Check(p.pins()) == nil
	case backend.Bundled:
		return p.pins().CheckCapabilities(entry.Manifest()) == nil
	}
	return true
}

// flagsOf returns the flags that a command would meet.
func (r *Runtime) flagsOf(p *policy, entry backend.Entry) abi.Flags {
	t := &target{policy: p, backend: entry, name: entry.Manifest().Name, flags: p.effectiveFlags(entry)}
	_ = r.plan(t, r.source.Dir) // settings that cannot be planned let no command run
	return t.flags
}

// effectiveFlags turns down the requests that would weaken a check without reason.
func (p *policy) effectiveFlags(entry backend.Entry) abi.Flags {
	m := entry.Manifest()
	flags := m.Flags
	flags.StripEnvKeys = append([]string{}, flags.StripEnvKeys...)
	if entry.Origin == backend.Installed {
		strip, _ := p.installed[m.Name].withholds()
		flags.StripEnvKeys = slices.DeleteFunc(flags.StripEnvKeys, func(name string) bool { return !slices.Contains(strip, name) })
	}
	// A workspace on this machine is the user's real one, confined or not.
	flags.SkipContainerGuards = flags.SkipContainerGuards && flags.IsRemote && !p.config.Bool("approvals.ask_everywhere")
	switch {
	case !flags.SkipContainerGuards:
	case entry.Origin == backend.Installed:
		flags.SkipContainerGuards = p.installed[m.Name].record.SkipsGuards(p.pins())
	case entry.Origin == backend.Bundled:
		flags.SkipContainerGuards = !p.pins().KeepGuards()
	}
	return flags
}

// addBundled reads the manifests of the bundled plugins, and no more of them.
func (r *Runtime) addBundled(files fs.FS) error {
	if files == nil {
		return nil
	}
	names, err := fs.Glob(files, "*.wasm.gz")
	if err != nil {
		return err
	}
	for _, name := range names {
		m, err := bundledManifest(files, name)
		if err != nil {
			return fmt.Errorf("the bundled plugin %s: %w", name, err)
		}
		p := wasmbackend.New(m, func() (wasm.Source, error) {
			if err := r.policy.Load().pins().CheckCapabilities(m); err != nil {
				return wasm.Source{}, err
			}
			return bundledSource(files, name)
		}, r.pluginHost())
		r.builtin = append(r.builtin, backend.Entry{Backend: p, Origin: backend.Bundled})
	}
	return nil
}

func bundledManifest(files fs.FS, name string) (abi.Manifest, error) {
	file, err := files.Open(name)
	if err != nil {
		return abi.Manifest{}, err
	}
	defer file.Close()
	module, err := gzip.NewReader(file)
	if err != nil {
		return abi.Manifest{}, err
	}
	text, err := wasm.LeadingManifest(module)
	if err != nil {
		return abi.Manifest{}, err
	}
	return manifest.Parse(text)
}

// bundledSource is known by its compressed bytes, so that a warm cache spares the
// time to inflate them.
func bundledSource(files fs.FS, name string) (wasm.Source, error) {
	compressed, err := fs.ReadFile(files, name)
	return wasm.Source{
		Digest: fmt.Sprintf("%x", sha256.Sum256(compressed)),
		Read: func() ([]byte, error) {
			module, err := gzip.NewReader(bytes.NewReader(compressed))
			if err != nil {
				return nil, err
			}
			return io.ReadAll(io.LimitReader(module, wasm.MaxFileSize+1))
		},
	}, err
}

func (r *Runtime) pluginHost() wasmbackend.Host {
	return wasmbackend.Host{
		CacheDir: r.statePath("compiled"),
		Limits:   wasm.DefaultLimits(),
		Log: func(name, line string) {
			r.logger.Debug(r.policy.Load().printable(line), "plugin", name)
		},
	}
}
