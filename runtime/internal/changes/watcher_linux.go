package changes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// A write through a mapping causes no event of its own, but IN_CLOSE_WRITE comes when the mapping ends.
	writeEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	nameEvents  = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	selfEvents  = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	watchMask   = writeEvents | nameEvents | selfEvents | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

	// maxWritten bounds the files that are remembered between two checkpoints.
	maxWritten = 1 << 16
)

// reportsEveryChange lists the file systems that nothing can change without this kernel's knowledge.
var reportsEveryChange = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC,
	unix.OVERLAYFS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, 0x2fc12fc1, // the last is ZFS
}

// A watcher turns inotify's events into the folders to look at. Whenever it cannot be sure of having
// seen them all, it asks for the whole tree.
type watcher struct {
	mu         sync.Mutex // for calls of watch, which overlap with no others
	inotify    int        // -1 if it does not work
	maxWatches int        // 0 leaves it to the kernel
	buffer     []byte
	// roots have the device and inode that were watched. No event tells of a move of a folder above them.
	roots   map[string][2]uint64
	watches map[string]int
	folders map[int]string

	// The rest is what has happened since the last take.
	added int // watches
	all   bool
	dirty map[string]bool
	// replaced are the folders that have come, gone or changed their mode.
	replaced map[string]bool
	// written has true for a file that was not closed afterwards.
	written map[string]bool
}

func newWatcher(roots []string) *watcher {
	w := &watcher{
		buffer: make([]byte, 64<<10), all: true, roots: map[string][2]uint64{},
		watches: map[string]int{}, folders: map[int]string{},
		dirty: map[string]bool{}, replaced: map[string]bool{}, written: map[string]bool{},
	}
	for _, root := range roots {
		w.roots[root] = identityOf(root)
	}
	// The jail's guard and the user's editor need watches more, and come later.
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	allowed, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
	w.maxWatches = allowed / 3
	var err error
	if w.inotify, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
		w.inotify = -1
	}
	return w
}

func identityOf(path string) [2]uint64 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)                  // one that is gone has zeros
	return [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on some systems
}

func (w *watcher) works() bool { return w.inotify >= 0 }

// hasGrown reports whether a folder has come to be watched since the last take.
func (w *watcher) hasGrown() bool { return w.added > 0 }

// close gives every watch back.
func (w *watcher) close() {
	if w.works() {
		unix.Close(w.inotify)
		w.inotify = -1
	}
}

// drain reads the events that are waiting, and reports whether there were any.
func (w *watcher) drain() (found bool) {
	if !w.works() {
		return false
	}
	// A busy sandbox could keep the queue from ever being empty.
	for range 128 {
		n, err := unix.Read(w.inotify, w.buffer)
		if errors.Is(err, unix.EAGAIN) {
			return found
		}
		for events := w.buffer[:max(n, 0)]; len(events) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			found = w.handle(int(watch), mask, string(name)) || found
			events = events[end:]
		}
	}
	w.loseTrack()
	return true
}

func (w *watcher) handle(watch int, mask uint32, name string) (matters bool) {
	if mask&unix.IN_Q_OVERFLOW != 0 || len(w.written) > maxWritten {
		w.loseTrack()
		return true
	}
	dir, ok := w.folders[watch]
	if !ok {
		return false
	}
	w.dirty[dir] = true
	switch path := filepath.Join(dir, name); {
	case name == "" || mask&unix.IN_ISDIR != 0:
		w.replaced[path] = true
	case mask&unix.IN_MODIFY != 0:
		w.written[path] = true
	case mask&unix.IN_CLOSE_WRITE != 0:
		w.written[path] = false
	case mask&unix.IN_DELETE != 0 && w.wasWritten(path):
		w.all = true // it may have been a hard link, and nothing is left to tell
	case mask&(unix.IN_ATTRIB|unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		w.written[path] = w.written[path] || mask&unix.IN_CREATE != 0
	}
	return true
}

// wasWritten leaves out git's own files, among which many come and go.
func (w *watcher) wasWritten(path string) bool {
	_, ok := w.written[path]
	return ok && !strings.Contains(path, "/.git/")
}

// loseTrack has every folder scanned and watched anew, since any of them may have been moved.
func (w *watcher) loseTrack() {
	w.all = true
	clear(w.written)
	for root := range w.roots {
		w.replaced[root] = true
	}
}

// take returns what has been touched up to the last drain, and starts afresh.
func (w *watcher) take() touched {
	if !w.works() {
		return touched{all: true}
	}
	for root, watched := range w.roots {
		if w.roots[root] = identityOf(root); w.roots[root] != watched {
			w.loseTrack()
		}
	}
	var t touched
	w.unwatchReplaced()
	for path, unclosed := range w.written {
		var stat unix.Stat_t
		isFile := unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
		// Its other names may be anywhere. Git links its objects, and never changes them.
		if isFile && stat.Nlink > 1 && !strings.Contains(path, "/.git/objects/") {
			w.all = true
		}
		if isFile && unclosed && isOpenForWriting(path) {
			t.open, w.dirty[filepath.Dir(path)] = append(t.open, path), true
		} else {
			delete(w.written, path)
		}
	}
	t.all, t.folders = w.all, slices.Collect(maps.Keys(w.dirty))
	w.all, w.added = false, 0
	clear(w.dirty)
	for _, path := range t.open {
		w.dirty[filepath.Dir(path)] = true // the caller may leave the file for its next look
	}
	return t
}

// unwatchReplaced makes dirty every folder that may no longer be the one that is watched.
func (w *watcher) unwatchReplaced() {
	if len(w.replaced) == 0 {
		return
	}
	for path := range w.replaced {
		w.dirty[path] = true
	}
	for path, watch := range w.watches {
		above := path
		for !w.replaced[above] && above != "" {
			above = above[:strings.LastIndexByte(above, '/')]
		}
		if above != "" {
			w.dirty[path] = true
			w.unwatch(path, watch)
		}
	}
	clear(w.replaced)
}

func (w *watcher) unwatch(path string, watch int) {
	delete(w.watches, path)
	delete(w.folders, watch)
	_, _ = unix.InotifyRmWatch(w.inotify, uint32(watch)) // it may have gone with the folder
}

// isOpenForWriting relies on the kernel's refusing a read lease on such a file.
func isOpenForWriting(path string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// watch is called, perhaps concurrently, before a folder is scanned.
func (w *watcher) watch(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, watched := w.watches[path]; watched || !w.works() {
		return
	}
	var fs unix.Statfs_t
	watch, err := unix.InotifyAddWatch(w.inotify, path, watchMask)
	if err == nil {
		err = unix.Statfs(path, &fs)
	}
	_, hasAnotherPath := w.folders[watch]
	switch {
	case hasAnotherPath, errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EACCES):
		w.all = true // it is being moved, or is mounted twice
	case err != nil, !slices.Contains(reportsEveryChange, uint32(fs.Type)),
		w.maxWatches > 0 && len(w.watches) >= w.maxWatches:
		w.close()
	default:
		w.watches[path], w.folders[watch] = watch, path
		w.added++
	}
}
