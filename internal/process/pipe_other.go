//go:build !linux

package process

import "os"

// Widen does nothing: only on Linux can a pipe be made to hold more.
func Widen(*os.File, int) {}
