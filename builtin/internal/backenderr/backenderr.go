// Package backenderr prepares the cause of a backend's own failure for wrapping.
package backenderr

import (
	"context"
	"errors"
	"io"
	"io/fs"
)

// Cause returns err, or only its text if it matches an error that the runtime's callers take as
// the outcome of their own call. A missing SSH key must not pass for a missing file in the
// sandbox, a cut connection for the end of a file, or a silent server for the end of a wait.
func Cause(err error) error {
	for _, outcome := range []error{fs.ErrNotExist, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded} {
		if errors.Is(err, outcome) {
			return errors.New(err.Error())
		}
	}
	return err
}
