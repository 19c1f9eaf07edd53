//go:build !linux

package process

import "os"

// Widen does nothing: only on Linux can a pipe be made to hold more.
func Widen(*os.File, int) {}

// QuietPipe is [os.Pipe] here.
func QuietPipe() (reader func() *os.File, w *os.File, _ error) {
	r, w, err := os.Pipe()
	return func() *os.File { return r }, w, err
}
