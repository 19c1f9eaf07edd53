// Package resident lets repeated runs of hermbox exec share one process, which has its plugins loaded and its
// connections open.
//
// The run that a user starts is the caller. In this package's init, it hands its arguments, environment and standard
// streams to the resident process, waits, and exits with that one's status. If anything is in the way it returns,
// and the program runs the command by itself. Three rules keep the two ways alike:
//
//   - A resident process serves only callers whose identity is its own: the same program, directory, limits and
//     privileges, and the same variables of those that it may have read for good. It takes on each caller's others.
//   - It serves one caller at a time, and dies if that caller does.
//   - It stays only after a run in which nothing went wrong.
//
// Initialising the program's libraries takes longer than a whole resident command. Go initialises packages in
// the order of their paths, each once its imports are done, so this one comes early only while it imports next to
// nothing. Even fmt, bytes or strings would put it after most of them.
package resident

import (
	"context"
	"io"
)

// A Handler runs a caller's command line, while its environment and standard streams are the process's own. It must
// read a person's answers from keys and not from descriptor 0, so that job control still decides who gets them. The
// process ends unless it returns stay.
type Handler func(ctx context.Context, args []string, keys io.Reader) (status int, stay bool)
