package atrisk

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
)

// outputs are names that builds, package managers and test runners give what they make, beyond those of
// [checkpoint.Rebuildable]. They count only for what is left out, since a tracked build may hold sources.
var outputs = []string{
	"build", "_build", ".build", "builddir", "cmake-build-*", "CMakeFiles", "dist", "out", "target", "bin", "obj",
	"vendor", "deps", "coverage", "htmlcov", ".nyc_output", "test-results", "playwright-report", "tmp", "temp", ".tmp",
	".output", ".astro", ".expo", ".vite", ".docusaurus", "storybook-static", "_site", ".cache", ".*-cache", ".*_cache",
	".eggs", "*.egg-info", ".hypothesis", "__pypackages__", "elm-stuff", "zig-out", "zig-cache", "Pods", "DerivedData",
	"*.o", "*.a", "*.so", "*.rlib", "*.jar", "*.war", "*.whl", "*.wasm",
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
	// A cache, a virtual environment or CMake's tree may have any name, and so may a compiled program.
	for _, mark := range []string{"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"} {
		if f.View.Exists(filepath.Join(name, mark)) {
			return true
		}
	}
	return isProgram(name)
}

func isProgram(name string) bool {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Mode()&0o100 == 0 {
		return false
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	_, err = io.ReadFull(io.NewSectionReader(file, 0, 4), magic[:])
	return err == nil && string(magic[:]) == "\x7fELF"
}
