//go:build !linux

package docker

import (
	"context"
	"net"
	"runtime"

	"github.com/hermbox/hermbox/runtime/backend"
)

func (*engine) checkLocal(context.Context) error {
	return errNoHelper("on %s, containers run in a virtual machine or on another machine", runtime.GOOS)
}

func (e *engine) startHelper(ctx context.Context, _ backend.Sandbox, _ helperRole) (*net.UnixConn, error) {
	return nil, e.checkLocal(ctx)
}

func (e *engine) openHelperLoopback(ctx context.Context, _ backend.Sandbox) (backend.Loopback, error) {
	return nil, e.checkLocal(ctx)
}
