//go:build !linux

package confine

import (
	"context"

	"github.com/hermbox/hermbox/runtime/backend"
)

// OpenLoopback returns an error.
func (*Jails) OpenLoopback(context.Context, backend.Sandbox) (backend.Loopback, error) {
	return nil, errNotLinux
}
