package statefile

import (
	"os"
)

// A Stamp is the state of a file or folder at one moment.
type Stamp struct {
	path string
	info os.FileInfo // nil if it is absent
}

// StampOf returns the present state of path.
func StampOf(path string) Stamp {
	info, _ := os.Stat(path) // the reason for an absence shows when it is read
	return Stamp{path, info}
}

// Changed reports whether the path has been made, removed, replaced, written or given another mode since.
func (s Stamp) Changed() bool {
	now := StampOf(s.path).info
	if now == nil || s.info == nil {
		return (now == nil) != (s.info == nil)
	}
	return !os.SameFile(now, s.info) || now.Size() != s.info.Size() || now.Mode() != s.info.Mode() ||
		!now.ModTime().Equal(s.info.ModTime())
}
