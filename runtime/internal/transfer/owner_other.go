//go:build !linux && !darwin

package transfer

import (
	"io/fs"
	"math"
	"os"
)

// linkCount cannot tell here, so every file is taken to have names elsewhere.
func linkCount(fs.FileInfo) int { return math.MaxInt }

func hasACL(string) bool { return false }

// inodeOf only narrows down which files may be the same.
func inodeOf(info fs.FileInfo) uint64 { return uint64(info.ModTime().UnixNano()) }

func copyOwner(*os.File, fs.FileInfo) error { return nil }
