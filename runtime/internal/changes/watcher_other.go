//go:build !linux

package changes

// A watcher knows of no events here, so every checkpoint scans.
type watcher struct{}

func newWatcher([]string) *watcher { return &watcher{} }

func (*watcher) works() bool    { return false }
func (*watcher) drain() bool    { return false }
func (*watcher) take() touched  { return touched{all: true} }
func (*watcher) watch(string)   {}
func (*watcher) hasGrown() bool { return false }
func (*watcher) close()         {}
