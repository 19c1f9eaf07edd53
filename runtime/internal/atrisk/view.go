package atrisk

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/approval"
)

// A View is this machine's files as commands see them.
type View struct {
	// Writable has the directories that are where they are on this machine, and Own those of them
	// that are the jail's alone.
	Writable, Own []string
	// Private maps a directory such as /tmp to where it really is.
	Private map[string]string
}

func (v View) onHost(name string) string {
	for dir, onHost := range v.Private {
		if paths.Within(name, dir) && !paths.WithinAny(name, v.Writable) {
			return onHost + name[len(dir):]
		}
	}
	return name
}

func (v View) lstat(name string) (fs.FileInfo, error) { return os.Lstat(v.onHost(name)) }

func (v View) isDir(name string) bool {
	info, err := v.lstat(name)
	return err == nil && info.IsDir()
}

// Exists reports whether there is anything at an absolute path.
func (v View) Exists(name string) bool {
	_, err := v.lstat(name)
	return err == nil
}

// list reads a directory that commands can write. What others hold is none of their business.
func (f *Files) list(dir string) []fs.DirEntry {
	onHost := f.View.onHost(dir)
	if f.seen > maxEntries || onHost == dir && !paths.WithinAny(dir, f.View.Writable) || !f.View.isDir(dir) {
		return nil
	}
	entries, _ := os.ReadDir(onHost) // a command could not read it either
	f.seen += 1 + len(entries)
	return entries
}

func (f *Files) names(dir string) (names []string) {
	for _, entry := range f.list(dir) {
		names = append(names, entry.Name())
	}
	return names
}

// readStart returns up to limit bytes of a regular file, and nothing of any other.
func readStart(name string, limit int64) []byte {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, 0, limit)) // what is cut short matches nothing
	return data
}

// maxLinks is as many as Linux follows.
const maxLinks = 40

// expand returns the paths that an absolute pattern names, with the links on the way resolved. The pattern
// itself is among them, since it may have been quoted.
func (f *Files) expand(pattern string, follow bool) []string {
	found := []string{"/"}
	elements := strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' })
	for i, element := range elements {
		var next []string
		for _, dir := range found {
			for _, name := range f.match(dir, element) {
				name = filepath.Join(dir, name)
				if follow || i+1 < len(elements) {
					links := 0
					name = f.resolve(name, &links)
				}
				next = append(next, name)
			}
		}
		if found = next; f.seen > maxEntries {
			return nil
		}
	}
	return found
}

func (f *Files) match(dir, element string) []string {
	names := []string{element}
	if !strings.ContainsAny(element, "*?[") {
		return names
	}
	present := f.names(dir)
	for _, writable := range f.View.Writable {
		if rest, ok := strings.CutPrefix(writable, strings.TrimSuffix(dir, "/")+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			present = append(present, name)
		}
	}
	slices.Sort(present)
	glob := strings.ReplaceAll(element, "[^", "[!")
	for _, name := range slices.Compact(present) {
		if (name[0] != '.' || element[0] == '.') && approval.MatchGlob(glob, name) {
			names = append(names, name)
		}
	}
	return names
}

// resolve follows name if it is a link. Its directory has been resolved.
func (f *Files) resolve(name string, links *int) string {
	target, err := os.Readlink(f.View.onHost(name))
	if err != nil || *links >= maxLinks {
		return name
	}
	*links++
	resolved := filepath.Dir(name)
	if filepath.IsAbs(target) {
		resolved = "/"
	}
	for element := range strings.SplitSeq(target, "/") {
		f.seen++
		resolved = f.resolve(filepath.Join(resolved, element), links)
	}
	return resolved
}
