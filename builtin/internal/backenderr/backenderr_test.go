package backenderr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"
)

func TestACauseIsKeptUnlessItWouldPassForAnOutcome(t *testing.T) {
	for cause, kept := range map[error]bool{
		fs.ErrPermission: true, context.Canceled: true,
		fs.ErrNotExist: false, io.EOF: false, io.ErrUnexpectedEOF: false, context.DeadlineExceeded: false,
	} {
		err := fmt.Errorf("connecting: %w", cause)
		if got := Cause(err); errors.Is(got, cause) != kept || got.Error() != err.Error() {
			t.Errorf("%v became %#v", cause, got)
		}
	}
}
