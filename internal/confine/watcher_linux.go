package confine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A watcher tells the keeper at once when a denied path may have been made or replaced.
type watcher struct {
	changed chan struct{}
	inotify *os.File // nil until there is something to watch

	mu    sync.Mutex
	names []string // of the paths, and of their missing parents
}

// watch follows the nearest directory that exists above each path.
func (w *watcher) watch(denied []string) error {
	for _, path := range denied {
		if w.inotify == nil {
			fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
			if err != nil {
				return fmt.Errorf("%w %s: inotify: %w (see fs.inotify.max_user_instances)", errNotHidden, path, err)
			}
			w.inotify = os.NewFile(uintptr(fd), "inotify")
			go w.read()
		}
		if err := w.add(path); err != nil {
			return fmt.Errorf("%w %s: inotify: %w (see fs.inotify.max_user_watches)", errNotHidden, path, err)
		}
	}
	return nil
}

func (w *watcher) add(path string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; ; path = filepath.Dir(path) {
		if name := filepath.Base(path); !slices.Contains(w.names, name) {
			w.names = append(w.names, name)
		}
		const events = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_ONLYDIR
		_, err := unix.InotifyAddWatch(int(w.inotify.Fd()), filepath.Dir(path), events)
		if !isMissing(err) && !errors.Is(err, unix.EACCES) {
			return err
		}
	}
}

func (w *watcher) read() {
	events := make([]byte, 16<<10)
	for {
		n, err := w.inotify.Read(events)
		if err != nil {
			return // the keeper's ticks remain
		}
		// Events need no parsing, since a false match costs only a look.
		w.mu.Lock()
		matches := slices.ContainsFunc(w.names, func(name string) bool {
			return bytes.Contains(events[:n], []byte(name))
		})
		w.mu.Unlock()
		if matches {
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}
}
