//go:build !linux

package confine

import (
	"context"
	"runtime"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

var errNotLinux = abi.Errorf(abi.Unsupported, "commands can be confined on Linux only, not on %s", runtime.GOOS).
	WithHint("choose another backend; `hermbox backends` lists them")

// Jails refuses every command on this system.
type Jails struct{}

// Run returns an error.
func (*Jails) Run(context.Context, backend.Sandbox, backend.Command) (int, error) {
	return 0, errNotLinux
}

// Stop has nothing to stop.
func (*Jails) Stop(backend.Sandbox) error { return nil }

// Close has nothing to release.
func (*Jails) Close() {}

// Fingerprint has nothing to tell apart.
func Fingerprint(backend.Access) string { return "" }

// InSystem knows of no such directories.
func InSystem(string) bool { return false }

// Diagnose says that nothing can be confined.
func Diagnose() []abi.Check {
	return []abi.Check{{Label: "confinement", Detail: errNotLinux.Message}}
}
