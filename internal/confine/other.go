//go:build !linux

package confine

import (
	"context"
	"runtime"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

var errNotLinux = abi.Errorf(abi.Unsupported, "commands can be confined on Linux only, not on %s", runtime.GOOS).
	WithHint("choose another backend; `hermbox backends` lists them")

// Jails refuses every command on this system.
type Jails struct{}

// Run returns an error.
func (*Jails) Run(context.Context, backend.Sandbox, backend.Command) (int, error) {
	return 0, errNotLinux
}

// RunOnTerminal returns an error.
func (*Jails) RunOnTerminal(context.Context, backend.Sandbox, backend.Command, console.Terminal) (int, error) {
	return 0, errNotLinux
}

// Close has nothing to close.
func (*Jails) Close() {}

// Stop has nothing to stop.
func (*Jails) Stop(backend.Sandbox) error { return nil }

// Begin returns an error.
func (*Jails) Begin(context.Context, backend.Sandbox) (func() []string, error) {
	return nil, errNotLinux
}

// StartGateway returns an error.
func (*Jails) StartGateway(context.Context, backend.Sandbox) error { return errNotLinux }

// Fingerprint has nothing to tell apart.
func Fingerprint(backend.Access) string { return "" }

// Probe says that nothing can be confined.
func Probe() Support { return Support{Err: errNotLinux} }
