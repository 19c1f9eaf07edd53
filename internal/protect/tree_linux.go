package protect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Every directory is watched, since a repository can appear in any. They report only names that
// come and go, so writing and reading ordinary files causes no events. A protected file has a watch
// of its own, which also reports what is done to it through a hard link.
const (
	dirEvents  = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	fileEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_OPEN
)

// A folder is a directory under a root.
type folder struct {
	path     string
	watch    int // 0 if it has none
	children map[string]*folder
	// files are the names of the protected files that it has been seen to hold.
	files map[string]bool
	// deleted tells a folder that was removed from one that was moved away, and may come back.
	deleted bool
}

// A change is a reason to look at a path.
type change struct {
	// since is a time before the change, and noticed one after it.
	since, noticed time.Time
	// deep asks for the folders under a folder too, even those that are known.
	deep bool
	// vouched is set for what has become protected because the user pointed git or a link at it.
	vouched bool
}

// A tree turns inotify's events into lists of the folders and files to look at.
type tree struct {
	*layout
	roots        []string // the outermost
	inotify      int      // -1 if the user may have no more of them
	maxWatches   int      // for tests; 0 leaves it to the kernel
	lacksWatches bool
	buffer       []byte

	folders   map[string]*folder
	byWatch   map[int]*folder
	fileWatch map[string]int
	watched   map[int][]string // the paths of each file's watch

	// drained is when the queue was last seen empty.
	drained                      time.Time
	changedFolders, changedFiles map[string]change
	// opened files may be written through a mapping, which causes no event.
	opened map[string]bool
	// unwatched paths are looked at whenever something may have changed. Each has the time of the last look.
	unwatched map[string]time.Time
	// stale is set, to a time before the cause, when the references must be worked out again.
	stale *change
	// vanished is called for each folder that is no longer at its path.
	vanished func(path string)
}

func newTree(l *layout, maxWatches int) *tree {
	inotify, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		inotify = -1
	}
	return &tree{
		layout: l, roots: l.outermost(), inotify: inotify, maxWatches: maxWatches, buffer: make([]byte, 64<<10),
		folders: map[string]*folder{}, byWatch: map[int]*folder{},
		fileWatch: map[string]int{}, watched: map[int][]string{},
		changedFolders: map[string]change{}, changedFiles: map[string]change{},
		opened: map[string]bool{}, unwatched: map[string]time.Time{},
	}
}

// merge returns a change that covers both.
func (c change) merge(other change) change {
	if other.since.Before(c.since) {
		c.since = other.since
	}
	if other.noticed.Before(c.noticed) {
		c.noticed = other.noticed
	}
	c.deep, c.vouched = c.deep || other.deep, c.vouched && other.vouched
	return c
}

func queue(changes map[string]change, path string, c change) {
	if earlier, ok := changes[path]; ok {
		c = c.merge(earlier)
	}
	changes[path] = c
}

func (t *tree) markStale(c change) {
	if t.stale != nil {
		c = c.merge(*t.stale)
	}
	t.stale = &c
}

// drain reads the events that are waiting.
func (t *tree) drain() {
	// A busy jail could keep the queue from ever being empty. This many reads take in a full one.
	for range 128 {
		now := time.Now()
		n, err := unix.Read(t.inotify, t.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			t.drained = now
			return
		}
		for events := t.buffer[:n]; len(events) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			t.handle(int(watch), mask, string(name), change{since: t.drained, noticed: now})
			events = events[end:]
		}
	}
}

func (t *tree) handle(watch int, mask uint32, name string, c change) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		t.queueEverything(c)
		return
	}
	for _, path := range t.watched[watch] {
		if mask&unix.IN_OPEN != 0 {
			t.opened[path] = true
		} else {
			queue(t.changedFiles, path, c)
		}
	}
	f := t.byWatch[watch]
	if f == nil || name == "" {
		return
	}
	path, arrived := f.path+"/"+name, mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0
	if arrived && marksGitDir(fold(name)) && !t.gitDirs[f.path] {
		queue(t.changedFolders, f.path, c)
	}
	if mask&unix.IN_ISDIR == 0 {
		if f.files[name] || arrived && t.rule(path).kind != unprotected {
			queue(t.changedFiles, path, c)
		}
		return
	}
	if child := f.children[name]; child != nil && mask&unix.IN_CREATE == 0 {
		child.deleted = mask&unix.IN_DELETE != 0
		t.forget(child, c)
	}
	if arrived {
		queue(t.changedFolders, path, c)
	}
}

func (t *tree) queueEverything(c change) {
	c.deep = true
	for _, root := range t.roots {
		queue(t.changedFolders, root, c)
	}
}

// queueReplacedRoots finds a root that the user has made anew, of which no watch would tell.
func (t *tree) queueReplacedRoots() {
	for _, root := range t.roots {
		f, watch := t.folders[root], 0
		if t.maxWatches == 0 {
			watch, _ = unix.InotifyAddWatch(t.inotify, root,
				dirEvents|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW) // then it is -1
		}
		if watch > 0 && (f == nil || f.watch != watch) {
			queue(t.changedFolders, root, change{since: t.drained, noticed: time.Now(), deep: true})
		}
	}
}

// queueUnwatched stands in for the events that are not coming.
func (t *tree) queueUnwatched() {
	now := time.Now()
	for path, looked := range t.unwatched {
		if t.folders[path] != nil {
			queue(t.changedFolders, path, change{since: looked, noticed: now})
		} else {
			queue(t.changedFiles, path, change{since: looked, noticed: now})
		}
		t.unwatched[path] = now
	}
}

// forget drops a folder that is no longer at its path, and all under it.
func (t *tree) forget(f *folder, c change) {
	for _, child := range f.children {
		t.forget(child, c)
	}
	for name := range f.files {
		queue(t.changedFiles, f.path+"/"+name, c)
	}
	t.unwatchFolder(f)
	if parent := t.folders[filepath.Dir(f.path)]; parent != nil {
		delete(parent.children, filepath.Base(f.path))
	}
	if t.gitDirs[f.path] {
		delete(t.gitDirs, f.path)
		t.markStale(c)
	}
	delete(t.folders, f.path)
	delete(t.unwatched, f.path)
	t.vanished(f.path)
}

func (t *tree) unwatchFolder(f *folder) {
	if t.byWatch[f.watch] == f {
		delete(t.byWatch, f.watch)
		_, _ = unix.InotifyRmWatch(t.inotify, uint32(f.watch)) // it went with the directory
	}
	f.watch = 0
}

// scanChanged looks into every folder that is queued. It calls failed for one that it cannot list.
func (t *tree) scanChanged(failed func(path string, err error)) {
	for len(t.changedFolders) > 0 {
		for path, c := range t.changedFolders {
			delete(t.changedFolders, path)
			if err := t.scan(path, c); err != nil {
				failed(path, err)
			}
		}
	}
}

// scan watches and lists one folder, and queues what is in it.
func (t *tree) scan(path string, c change) error {
	f, parent := t.folders[path], t.folders[filepath.Dir(path)]
	if parent == nil && t.rootOf(path) != path {
		return nil // its turn comes with its parent's
	}
	if len(path) >= maxPath {
		return nil
	}
	var entries []os.DirEntry
	watch, began := 0, time.Now()
	err := inDir(path, func(dir int) (err error) {
		// The watch comes first, so that nothing arrives unseen between the two.
		watch = t.addWatch(dir, dirEvents)
		entries, err = readDir(dir)
		return err
	})
	if f != nil && (isAbsent(err) || f.watch != 0 && watch != 0 && f.watch != watch) {
		t.forget(f, c)
		f = nil
	}
	if isAbsent(err) {
		return nil
	}
	if f == nil {
		f = &folder{path: path}
		t.folders[path] = f
		if parent != nil {
			if parent.children == nil {
				parent.children = map[string]*folder{}
			}
			parent.children[filepath.Base(path)] = f
		}
	}
	if watch != 0 && err == nil {
		f.watch, t.byWatch[watch] = watch, f
		delete(t.unwatched, path)
	} else if !isOthers(path, err) {
		t.unwatched[path] = began
	}
	if err != nil && !isOthers(path, err) {
		return err
	}
	t.queueEntries(f, entries, c)
	return nil
}

// isOthers reports whether a folder is closed because it is another user's, as a container's data is.
func isOthers(path string, err error) bool {
	if !errors.Is(err, unix.EACCES) {
		return false
	}
	stat, err := lstat(path)
	return err == nil && int(stat.Uid) != os.Geteuid()
}

func (t *tree) queueEntries(f *folder, entries []os.DirEntry, c change) {
	has := func(name string) bool {
		name = fold(name)
		return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
			return len(entry.Name()) >= len(name) && fold(entry.Name()) == name
		})
	}
	if !t.gitDirs[f.path] && (fold(filepath.Base(f.path)) == ".git" || isGitDir(has)) {
		t.gitDirs[f.path], c.deep = true, true
		t.markStale(c)
	}
	isFolder := map[string]bool{}
	for _, entry := range entries {
		path := f.path + "/" + entry.Name()
		if entry.IsDir() {
			isFolder[entry.Name()] = true
			// Where no event would have told of it, a known folder may have been replaced.
			if c.deep || f.watch == 0 || f.children[entry.Name()] == nil {
				queue(t.changedFolders, path, c)
			}
		} else if k := t.rule(path).kind; k != unprotected && (k != onTheWay || entry.Type() == os.ModeSymlink) {
			queue(t.changedFiles, path, c)
		}
	}
	for name, child := range f.children {
		if !isFolder[name] {
			t.forget(child, c)
		}
	}
	for name := range f.files {
		queue(t.changedFiles, f.path+"/"+name, c)
	}
}

// addWatch returns 0 if there is none to be had.
func (t *tree) addWatch(fd int, events uint32) int {
	watch, err := 0, error(unix.ENOSPC)
	if t.inotify >= 0 && (t.maxWatches == 0 || len(t.byWatch)+len(t.watched) < t.maxWatches) {
		watch, err = unix.InotifyAddWatch(t.inotify, procPath(fd), events)
	}
	t.lacksWatches = t.lacksWatches || errors.Is(err, unix.ENOSPC)
	return max(watch, 0)
}

// watchFile watches the file that is now at path.
func (t *tree) watchFile(path string, fd int) {
	watch := t.addWatch(fd, fileEvents)
	if watch != t.fileWatch[path] {
		t.unwatchFile(path)
		if watch != 0 {
			t.fileWatch[path], t.watched[watch] = watch, append(t.watched[watch], path)
		}
	}
	if watch == 0 || isShared(fd) {
		t.unwatched[path] = time.Now()
	}
}

// isShared reports whether the user could edit a file from another machine, which causes no event.
func isShared(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && slices.Contains([]uint32{
		unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC,
	}, uint32(fs.Type))
}

func (t *tree) unwatchFile(path string) {
	if t.folders[path] == nil {
		delete(t.unwatched, path)
	}
	delete(t.opened, path)
	watch, ok := t.fileWatch[path]
	if !ok {
		return
	}
	delete(t.fileWatch, path)
	t.watched[watch] = slices.DeleteFunc(t.watched[watch], func(other string) bool { return other == path })
	if len(t.watched[watch]) == 0 {
		delete(t.watched, watch)
		_, _ = unix.InotifyRmWatch(t.inotify, uint32(watch)) // it went with the file
	}
}

// remember notes whether a protected file is at path, so that it is looked for if its folder goes.
func (t *tree) remember(path string, present bool) {
	f := t.folders[filepath.Dir(path)]
	switch {
	case f == nil:
	case !present:
		delete(f.files, filepath.Base(path))
	case f.files == nil:
		f.files = map[string]bool{filepath.Base(path): true}
	default:
		f.files[filepath.Base(path)] = true
	}
}
