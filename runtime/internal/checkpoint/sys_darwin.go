package checkpoint

import "golang.org/x/sys/unix"

// openPath opens a directory by an absolute path with no link in it. "" is "/".
func openPath(path string) (dir, error) {
	fd, err := unix.Open(path+"/", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
	return dir(fd), err
}

func (d dir) chmod(name string, mode uint32) error {
	return unix.Fchmodat(int(d), name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// born does not know: macOS moves a file's time of birth back when its mtime is set, as tar does.
func (d dir) born(string) int64 { return 0 }
