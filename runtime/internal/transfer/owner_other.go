//go:build !linux && !darwin

package transfer

import (
	"io/fs"
	"os"
)

// hasLinksOrACL cannot tell here, so every file is written in place.
func hasLinksOrACL(string, fs.FileInfo) bool { return true }

// inodeOf only narrows down which files may be the same.
func inodeOf(info fs.FileInfo) uint64 { return uint64(info.ModTime().UnixNano()) }

func copyOwner(*os.File, fs.FileInfo) error { return nil }
