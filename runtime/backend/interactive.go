package backend

import (
	"context"

	"github.com/hermbox/hermbox/runtime/console"
)

// An Interactive backend can run a process on a pseudo-terminal, for `hermbox run` and `hermbox shell`.
type Interactive interface {
	// ExecuteOnTerminal is [Backend.Execute] for a command with no Files. The process leads a session
	// whose terminal is a new one, and has that as its three streams. Every backend calls Started once the
	// terminal has its size; one that is not on this machine gives zero. All that the process showed has
	// been written when the call returns. The error is [errors.ErrUnsupported] if that can never be done.
	ExecuteOnTerminal(context.Context, Sandbox, Command, console.Terminal) (int, error)
}
