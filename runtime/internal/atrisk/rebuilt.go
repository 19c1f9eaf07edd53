package atrisk

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
)

// outputs are names that builds, package managers and test runners give what they make, beyond those of
// [checkpoint.Rebuildable]. They count only for what is left out, since a tracked build may hold sources.
var outputs = []string{
	"build", "_build", ".build", "builddir", "cmake-build-*", "CMakeFiles", "dist", "target",
	"coverage", "htmlcov", ".nyc_output", "test-results", "playwright-report", ".tmp",
	".output", ".astro", ".expo", ".vite", ".docusaurus", "storybook-static", "_site", ".cache", ".*-cache", ".*_cache",
	".eggs", "*.egg-info", ".hypothesis", "__pypackages__", "elm-stuff", "zig-out", "zig-cache", "Pods", "DerivedData",
	"*.o", "*.a", "*.so", "*.rlib", "*.jar", "*.war", "*.whl", "*.wasm",
}

// outputsBeside are names that people give their own folders too. Such a folder is an output only beside the
// file of a tool that makes it.
var outputsBeside = []struct{ name, files string }{
	{"out", "tsconfig.json next.config.* forge.config.* electron.vite.config.* foundry.toml *.iml .gn CMakeLists.txt"},
	{"bin", "*.csproj *.fsproj *.vbproj .classpath"},
	{"obj", "*.csproj *.fsproj *.vbproj Makefile"},
	{"vendor", "go.mod composer.json Gemfile Cargo.toml"},
	{"deps", "mix.exs rebar.config"},
	{"tmp", "config.ru .air.toml"},
}

// isLitter reports whether a name is of no value wherever it is found.
func isLitter(name string) bool {
	return checkpoint.Rebuildable(name) || name == ".DS_Store" ||
		slices.Contains([]string{".pyc", ".log", ".pid"}, filepath.Ext(name))
}

// isRebuilt reports whether a path in the workspace is a known build output, or lies in one.
func (f *Files) isRebuilt(name string) bool {
	i := slices.IndexFunc(f.Roots, func(root string) bool { return paths.Within(name, root) })
	if i < 0 || name == f.Roots[i] {
		return false
	}
	inRoot := name[len(f.Roots[i]):]
	if hasElement(inRoot, outputs) || slices.ContainsFunc(strings.Split(inRoot, "/"), isLitter) {
		return true
	}
	for dir := name; dir != f.Roots[i]; dir = filepath.Dir(dir) {
		if f.isBesideItsTool(dir) {
			return true
		}
	}
	// A cache, a virtual environment or CMake's tree may have any name, and so may a compiled program.
	for _, mark := range []string{"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"} {
		if f.View.Exists(filepath.Join(name, mark)) {
			return true
		}
	}
	return isProgram(name)
}

func (f *Files) isBesideItsTool(dir string) bool {
	for _, output := range outputsBeside {
		if output.name == filepath.Base(dir) {
			globs := strings.Fields(output.files)
			return slices.ContainsFunc(f.list(filepath.Dir(dir)), func(entry fs.DirEntry) bool {
				return hasElement(entry.Name(), globs)
			})
		}
	}
	return false
}

// isWorthKeeping reports whether a file has something in it that no compiler made.
func isWorthKeeping(name string, info fs.FileInfo) bool {
	compiled := slices.Contains([]string{".o", ".a", ".so", ".class"}, filepath.Ext(name))
	return info.Mode().IsRegular() && info.Size() > 0 && !isLitter(info.Name()) && !compiled && !isProgram(name)
}

func isProgram(name string) bool {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Mode()&0o100 == 0 {
		return false
	}
	return string(readStart(name, 4)) == "\x7fELF"
}
