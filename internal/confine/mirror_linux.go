package confine

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A mirror builds a view's files from its rules. A directory that is wholly open is mounted
// from the host. One that is partly open, such as / or /etc, is rebuilt entry by entry. What is
// closed is thus never there to be uncovered, whatever the host does to it.
type mirror struct {
	rules  rules
	access backend.Access
	closed []string // although a directory above them may be open
	needed []string // paths whose parents must be there
	// exposed are closed paths in directories that are mounted whole, and so need covers.
	exposed []string

	placed map[string]map[string]entry // by directory and name
	stamps map[string]stamp            // of the directories and files that were read
}

// An entry is what stands at one name of a rebuilt directory.
type entry struct {
	form  form
	isDir bool
	// text is a link's target, a file's content, or the source of a mount.
	text       string
	attributes uint64 // of a mount
	inode      uint64 // of its source
}

type form int

const (
	absent  form = iota
	mounted      // from the host, or the stage
	rebuilt      // a directory
	private      // a mount of the jail's own, with entries added on the way to the host's files
	blocked      // a directory that cannot be entered, so that errors say "permission denied"
	linked
	written
)

// maxEntries bounds the mounts and placeholders that one directory may cost.
const maxEntries = 2000

var deviceLinks = map[string]string{
	"/dev/fd": "/proc/self/fd", "/dev/ptmx": "pts/ptmx",
	"/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
}

func newMirror(r rules, access backend.Access) (*mirror, error) {
	m := &mirror{
		rules: r, access: access, closed: r.closed(),
		placed: map[string]map[string]entry{}, stamps: map[string]stamp{},
	}
	m.needed = slices.Concat(
		r.list(RuleSystem, RuleRead, RuleWrite, RuleDevice, RulePrivate),
		access.Links, slices.Collect(maps.Keys(deviceLinks)),
	)
	for _, path := range systemPaths {
		if _, err := os.Readlink(path); err == nil {
			m.needed = append(m.needed, path)
		}
	}
	if dir := privateDirs(access)["/var/tmp"]; dir != "" {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return m, m.rebuild("/")
}

// refresh rebuilds the directories that the host has changed.
func (m *mirror) refresh() error {
	stale := map[string]bool{}
	for path, last := range m.stamps {
		if stampOf(path) == last {
			continue
		}
		delete(m.stamps, path)
		if m.placed[path] == nil {
			path = filepath.Dir(path)
		}
		stale[path] = true
	}
	var errs []error
	for _, dir := range slices.Sorted(maps.Keys(stale)) {
		if m.placed[dir] != nil {
			errs = append(errs, m.rebuild(dir))
		}
	}
	return errors.Join(errs...)
}

// rescan looks for credentials again, and rebuilds everything if they are not the same.
func (m *mirror) rescan() error {
	closed := m.rules.closed()
	if slices.Equal(closed, m.closed) {
		return nil
	}
	m.closed = closed
	for dir := range m.stamps {
		m.stamps[dir] = stamp{}
	}
	return m.refresh()
}

// track has a path looked at again when it changes.
func (m *mirror) track(path string) {
	// The clock that stamps files is coarse, so a second change may come with the same time.
	const granularity = 20 * time.Millisecond
	now := stampOf(path)
	if time.Since(time.Unix(0, now.changed)).Abs() < granularity {
		now.changed = 0
	}
	m.stamps[path] = now
}

// rebuild brings a directory of the view into line with the host's.
func (m *mirror) rebuild(dir string) error {
	if m.placed[dir] == nil {
		m.placed[dir] = map[string]entry{}
	}
	placed, wanted := m.placed[dir], m.plan(dir)
	for name := range placed {
		if _, ok := wanted[name]; !ok {
			wanted[name] = entry{}
		}
	}
	var errs []error
	for name, e := range wanted {
		if placed[name] == e {
			continue
		}
		path := filepath.Join(dir, name)
		err := m.replace(path, placed[name], e)
		placed[name] = e
		if err != nil || e.form == absent {
			delete(placed, name)
			m.remove(path)
		}
		// The host may have removed it just now, or keep it from this user.
		if err != nil && !isMissing(err) && !errors.Is(err, fs.ErrPermission) {
			m.stamps[dir] = stamp{}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// plan returns the entries that a directory should have.
func (m *mirror) plan(dir string) map[string]entry {
	verdict := m.rules.judge(dir)
	types := map[string]fs.FileMode{}
	if verdict.Rule != RulePrivate {
		m.track(dir)
		listed, _ := os.ReadDir(dir) // what cannot be listed stays closed
		if verdict.Read || len(listed) <= maxEntries {
			for _, e := range listed {
				types[e.Name()] = e.Type()
			}
		}
	}
	for _, path := range m.needed {
		if name := nextName(dir, path); name != "" {
			types[name] = fs.ModeDir // the jail has a /tmp even if the host has none
			if info, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				types[name] = info.Mode().Type()
			}
		}
	}
	entries := map[string]entry{}
	for name, mode := range types {
		if e := m.planEntry(filepath.Join(dir, name), mode); e.form != absent {
			entries[name] = e
		}
	}
	return entries
}

func (m *mirror) planEntry(path string, mode fs.FileMode) entry {
	verdict := m.rules.judge(path)
	if matchesAny(configPatterns, path) {
		m.track(path) // it may gain or lose a token
	}
	if rewrite := rewriters[path]; rewrite != nil && verdict.Read {
		m.track(path)
		original, _ := os.ReadFile(paths.Resolve(path)) // the jail's own lines may be all there is
		if text := rewrite(string(original), m.access); text != string(original) {
			return entry{form: written, text: text}
		}
	}
	switch {
	case path == "/proc":
		return entry{form: mounted, isDir: true, text: stageProc, attributes: writable}
	case deviceLinks[path] != "":
		return entry{form: linked, text: deviceLinks[path]}
	case verdict.Rule == RulePrivate && verdict.Path == path:
		source := privateDirs(m.access)[path]
		if source == "" {
			source = stage + path
		}
		return entry{form: private, isDir: true, text: source, attributes: writable}
	case verdict.Rule == RulePrivate:
		return entry{}
	case mode == fs.ModeSymlink:
		return m.planLink(path, verdict)
	case mode.IsDir() && m.mustRebuild(path, verdict):
		return entry{form: rebuilt, isDir: true}
	case !verdict.Read && mode.IsDir():
		return entry{form: blocked, isDir: true}
	case !verdict.Read, verdict.Rule != RuleWrite && mode&(fs.ModeSocket|fs.ModeNamedPipe) != 0:
		return entry{}
	}
	e := entry{form: mounted, isDir: mode.IsDir(), text: path, attributes: readOnly, inode: stampOf(path).ino}
	if m.rules.byPath[path] == RuleWrite && verdict.Write {
		e.attributes = writable
	}
	return e
}

// planLink leaves out a link from one closed place to another. Programs that look for their
// settings in every parent directory would stop at the error.
func (m *mirror) planLink(path string, verdict Verdict) entry {
	target, err := os.Readlink(path)
	if err != nil || verdict.Rule == RuleDenied {
		return entry{}
	}
	to := filepath.Clean(target)
	if !filepath.IsAbs(to) {
		to = filepath.Join(filepath.Dir(path), to)
	}
	if verdict.Read || holdsAny(path, m.needed) || holdsAny(to, m.needed) || m.rules.judge(to).Read {
		return entry{form: linked, text: target}
	}
	return entry{}
}

func (m *mirror) mustRebuild(dir string, verdict Verdict) bool {
	switch {
	case verdict.Rule == RuleDenied, verdict.Write:
		return false
	case !verdict.Read:
		return holdsAny(dir, m.needed)
	case holdsAny(dir, m.rules.list(RulePrivate)):
		return true
	case !holdsAny(dir, m.closed):
		return false
	}
	listed, _ := os.ReadDir(dir) // plan meets the same error
	return len(listed) <= maxEntries || holdsAny(dir, m.rules.list(RuleWrite))
}

// replace puts an entry in the place of another.
func (m *mirror) replace(path string, old, e entry) error {
	isFile := func(e entry) bool { return e.form == mounted && !e.isDir }
	switch {
	case e.form == absent:
		return nil
	case old.form == written && e.form == written, old.form == linked && e.form == linked:
		// Renaming leaves no moment at which the entry is missing.
		if err := create(viewStage+"/new", e); err != nil {
			return err
		}
		return os.Rename(viewStage+"/new", viewTree+path)
	case isFile(old) && isFile(e):
		// Nor does this: between the two mounts, the mount point shows the same content.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() < 1<<20 {
			content, _ := os.ReadFile(path) // the mount meets the same error
			_ = os.WriteFile(viewTree+path, content, 0)
		}
		unbind(viewRoot + path)
		return bind(e.text, viewRoot+path, e.attributes)
	}
	if old.form != absent {
		m.remove(path)
	}
	return m.place(path, e)
}

func (m *mirror) remove(path string) {
	// The tree holds only what create made, and a mount goes with its mount point.
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(m.placed))) {
		if paths.Within(dir, path) {
			for name := range m.placed[dir] {
				unbind(viewRoot + filepath.Join(dir, name))
			}
			delete(m.placed, dir)
		}
	}
	unbind(viewRoot + path)
	_ = os.RemoveAll(viewTree + path) // what is left is empty
}

func (m *mirror) place(path string, e entry) error {
	if err := create(viewTree+path, e); err != nil {
		return err
	}
	inPrivate := m.rules.byPath[filepath.Dir(path)] == RulePrivate
	if inPrivate && e.form != linked {
		if err := createMountPoint(path, e.isDir); err != nil {
			return err
		}
	}
	switch e.form {
	case mounted:
		return m.mount(path, e)
	case private:
		if err := bind(e.text, viewRoot+path, e.attributes); err != nil {
			return err
		}
		return m.rebuild(path)
	case rebuilt:
		if m.rules.judge(path).Read || path == "/dev" {
			if err := os.Chmod(viewTree+path, 0o755); err != nil {
				return err
			}
		}
		if inPrivate {
			if err := bind(viewTree+path, viewRoot+path, readOnly); err != nil {
				return err
			}
		}
		return m.rebuild(path)
	}
	return nil
}

func (m *mirror) mount(path string, e entry) error {
	if err := bind(e.text, viewRoot+path, e.attributes); err != nil {
		return err
	}
	if !e.isDir {
		return nil
	}
	for _, closed := range m.closed {
		isOurs := m.rules.byPath[closed] == RuleHidden || e.attributes == readOnly
		if isOurs && nextName(path, closed) != "" && !slices.Contains(m.exposed, closed) {
			m.exposed = append(m.exposed, closed)
		}
	}
	if e.attributes == writable {
		return nil
	}
	writes := m.rules.list(RuleWrite)
	for i, inner := range writes {
		if nextName(path, inner) != "" && !paths.WithinAny(inner, writes[:i]) {
			if err := m.mount(inner, entry{isDir: true, text: inner, attributes: writable}); err != nil {
				return err
			}
		}
	}
	return nil
}

// create makes an entry in the view's own tree.
func create(path string, e entry) error {
	switch {
	case e.form == linked:
		return os.Symlink(e.text, path)
	case e.form == written:
		return os.WriteFile(path, []byte(e.text), 0o644)
	case e.form == blocked:
		return os.Mkdir(path, 0)
	case e.isDir:
		return os.Mkdir(path, 0o111)
	}
	return os.WriteFile(path, nil, 0o644)
}

// createMountPoint is for a directory that commands can write, where the name may be taken.
func createMountPoint(path string, isDir bool) error {
	var err error
	var wanted fs.FileMode
	if isDir {
		wanted, err = fs.ModeDir, unix.Mkdir(viewRoot+path, 0o700)
	} else {
		err = unix.Mknod(viewRoot+path, unix.S_IFREG|0o600, 0)
	}
	if info, statErr := os.Lstat(viewRoot + path); statErr == nil && info.Mode().Type() == wanted {
		return nil
	}
	return abi.Errorf(abi.Unsupported,
		"this machine's %s cannot be put in the jail's own %s: %v", path, filepath.Dir(path), err).
		WithHint("closing its last session with `hermbox sessions close ID` empties that")
}
