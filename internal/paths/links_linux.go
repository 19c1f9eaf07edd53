package paths

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// isResolved reports whether path is absolute and clean, with no link in as much of it as exists. It asks
// the kernel once, not for each name. If that cannot tell, the answer is no.
func isResolved(path string) bool {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path {
		return false
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if err != nil {
		return errors.Is(err, unix.ENOENT)
	}
	unix.Close(fd)
	return true
}
