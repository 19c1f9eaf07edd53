package wasmbackend

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/runtime/backend"
)

// OpenLoopback implements [backend.Forwarder] for a jail. The module has no part in it, and the
// ABI gives other plugins no way to do it.
func (p *Backend) OpenLoopback(ctx context.Context, sandbox backend.Sandbox) (backend.Loopback, error) {
	if p.manifest.Capabilities.Confined == nil {
		return nil, errors.ErrUnsupported
	}
	return p.jails.OpenLoopback(ctx, sandbox)
}
