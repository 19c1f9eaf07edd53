package backend

import (
	"context"
	"errors"
	"io"
	"net/netip"

	"github.com/hermbox/hermbox/abi"
)

// A Forwarder can connect to servers in a sandbox, for `hermbox forward`.
type Forwarder interface {
	// OpenLoopback is called for a sandbox that has been created. The context bounds only the call.
	// It returns [abi.SandboxGone] if the sandbox no longer runs, and [abi.Unsupported] if its
	// ports cannot be forwarded.
	OpenLoopback(context.Context, Sandbox) (Loopback, error)
}

// A Loopback makes connections within one sandbox. It must be safe for concurrent use.
type Loopback interface {
	// Dial connects to a port of 127.0.0.1 or ::1. The context bounds only the call. The error is
	// [ErrNothingListens], or of kind [abi.SandboxGone] if only a new Loopback could succeed.
	Dial(context.Context, netip.AddrPort) (Stream, error)
	// Close may end the streams too.
	Close() error
}

// A Stream is a connection whose directions can end one at a time.
type Stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// ErrNothingListens says that a sandbox has no server at an address.
var ErrNothingListens = errors.New("nothing listens there")

// ErrSharedLoopback says that a sandbox has this machine's own loopback.
var ErrSharedLoopback = abi.Errorf(abi.Unsupported,
	"commands there use this machine's own network, so there is nothing to forward").
	WithHint("connect to the server's own port on 127.0.0.1")
