package atrisk

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/rebuilt"
)

// isRebuilt reports whether a path in the workspace is a known build output, or lies in one.
func (f *Files) isRebuilt(name string) bool {
	i := slices.IndexFunc(f.Roots, func(root string) bool { return paths.Within(name, root) })
	if i < 0 || name == f.Roots[i] {
		return false
	}
	for dir := name; dir != f.Roots[i]; dir = filepath.Dir(dir) {
		if rebuilt.Output(filepath.Base(dir), func() []string { return f.names(filepath.Dir(dir)) }) {
			return true
		}
	}
	// A compiled program may have any name.
	return rebuilt.Marked(func(mark string) bool { return f.View.Exists(filepath.Join(name, mark)) }) || isProgram(name)
}

// isWorthKeeping reports whether a file has something in it that no compiler made.
func isWorthKeeping(name string, info fs.FileInfo) bool {
	compiled := slices.Contains([]string{".o", ".a", ".so", ".class"}, filepath.Ext(name))
	return info.Mode().IsRegular() && info.Size() > 0 && !rebuilt.Litter(info.Name()) && !compiled && !isProgram(name)
}

func isProgram(name string) bool {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Mode()&0o100 == 0 {
		return false
	}
	return string(readStart(name, 4)) == "\x7fELF"
}
