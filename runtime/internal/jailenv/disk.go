package jailenv

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/internal/paths"
)

// A disk is how a survey looks at files. It never enters a place that commands can write, and it
// stamps all that it has seen, so that a change is noticed without looking again.
type disk struct {
	writable []string
	seen     map[string]fs.FileInfo // nil for what is absent
	stamps   map[string]stamp
	// unchecked are the files and directories that could not be looked into. In a Landlock-only jail a
	// command can take away their permissions, and give them back later.
	unchecked []string
}

func newDisk(writable []string) *disk {
	return &disk{writable: writable, seen: map[string]fs.FileInfo{}, stamps: map[string]stamp{}}
}

// An entry is where a path leads.
type entry struct {
	path  string      // without links
	info  fs.FileInfo // nil if it is absent or writable
	links []string    // those on the way
	// writable is set if the way leads through a place that commands can write. The rest of
	// path is then not resolved.
	writable bool
}

func (e entry) exists() bool { return e.info != nil }
func (e entry) isDir() bool  { return e.exists() && e.info.IsDir() }
func (e entry) isFile() bool { return e.exists() && e.info.Mode().IsRegular() }

// maxLinks is the kernel's limit for one path.
const maxLinks = 40

// find follows an absolute path. Any other leads nowhere.
func (d *disk) find(path string) entry {
	if !filepath.IsAbs(path) {
		return entry{}
	}
	found := entry{path: "/"}
	for rest, followed := path, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		dir, next := found.path, filepath.Join(found.path, name)
		if paths.WithinAny(next, d.writable) {
			return entry{path: filepath.Join(next, rest), writable: true}
		}
		info := d.lstat(next)
		if info != nil && info.Mode()&fs.ModeSymlink == 0 {
			found.path, found.info = next, info
			continue
		}
		d.stamp(dir)
		target, err := os.Readlink(next)
		if followed++; err != nil || followed > maxLinks {
			return entry{}
		}
		found.links, rest = append(found.links, next), target+"/"+rest
		if filepath.IsAbs(target) {
			found.path = "/"
		}
	}
	d.stamp(filepath.Dir(found.path))
	return found
}

func (d *disk) lstat(path string) fs.FileInfo {
	info, ok := d.seen[path]
	if !ok {
		var err error
		info, err = os.Lstat(path)
		d.seen[path] = info
		d.noteFailure(filepath.Dir(path), err)
	}
	return info
}

func (d *disk) noteFailure(path string, err error) {
	if errors.Is(err, fs.ErrPermission) {
		d.unchecked = append(d.unchecked, path)
		d.stamp(path)
	}
}

func (d *disk) stamp(path string) { d.stamps[path] = stampOf(path, d.lstat(path)) }

// takeStamps returns those made since the last call.
func (d *disk) takeStamps() []stamp {
	defer clear(d.stamps)
	return slices.Collect(maps.Values(d.stamps))
}

// list returns the entries of a directory that find has returned.
func (d *disk) list(dir entry) []fs.DirEntry {
	if !dir.isDir() {
		return nil
	}
	d.stamp(dir.path)
	entries, err := os.ReadDir(dir.path)
	d.noteFailure(dir.path, err)
	return entries
}

// glob returns the paths under root that exist and fit one of the patterns, which are
// separated by spaces. The paths keep their links.
func (d *disk) glob(root, patterns string) (found []string) {
	for pattern := range strings.FieldsSeq(patterns) {
		name, rest, _ := strings.Cut(pattern, "/")
		var candidates []string
		if strings.Contains(name, "*") {
			for _, child := range d.list(d.find(root)) {
				if fits(name, child.Name()) {
					candidates = append(candidates, filepath.Join(root, child.Name()))
				}
			}
		} else {
			candidates = []string{filepath.Join(root, name)}
		}
		for _, path := range candidates {
			if rest != "" {
				found = append(found, d.glob(path, rest)...)
			} else if d.find(path).exists() {
				found = append(found, path)
			}
		}
	}
	return found
}

// head returns the start of a regular file.
func (d *disk) head(file entry, size int64) string {
	if !file.isFile() {
		return ""
	}
	// Without O_NONBLOCK, a named pipe that took the file's place would wait for a writer.
	f, err := os.OpenFile(file.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		d.noteFailure(file.path, err)
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, size)) // commands can read no more of it
	return string(data)
}
