//go:build linux || darwin

package checkpoint

import (
	"strings"

	"golang.org/x/sys/unix"
)

// maxAttributes bounds what the index holds of one file's extended attributes. It is all that ext4 allows.
const maxAttributes = 4096

// readAttributes returns an open file's extended attributes, with its ACL among them. Labels and capabilities are
// the system's to give, and so are left out.
func readAttributes(fd int) string {
	var buffer [maxAttributes]byte
	n, err := unix.Flistxattr(fd, buffer[:])
	if err != nil || n == 0 {
		return ""
	}
	var all encoder
	for name := range strings.SplitSeq(string(buffer[:n-1]), "\x00") {
		if strings.HasPrefix(name, "security.") || strings.HasPrefix(name, "trusted.") {
			continue
		}
		if n, err := unix.Fgetxattr(fd, name, buffer[:]); err == nil && len(all.data)+len(name)+n <= maxAttributes {
			all.text(name)
			all.text(string(buffer[:n]))
		}
	}
	return string(all.data)
}

// setAttributes gives a file or folder what readAttributes returned.
func (d dir) setAttributes(name, attributes string) error {
	if attributes == "" {
		return nil
	}
	fd, err := d.openat(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for all := (decoder{data: attributes}); all.more(); {
		name, value := all.text(), all.text()
		_ = unix.Fsetxattr(fd, name, []byte(value), 0) // one that is refused must not cost the file
	}
	return nil
}
