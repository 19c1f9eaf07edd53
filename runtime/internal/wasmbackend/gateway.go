package wasmbackend

import (
	"context"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/backend"
)

// StartGateway implements [backend.Gated] for a jail. It is the host's work, and the plugin is not told.
func (p *Backend) StartGateway(ctx context.Context, sandbox backend.Sandbox) error {
	if p.manifest.Capabilities.Confined == nil {
		return abi.Errorf(abi.Unsupported, "%s cannot put its sandboxes behind a gateway", p.manifest.Name)
	}
	return p.jails.StartGateway(ctx, sandbox)
}

// TrustDir implements [backend.Gated]. A jail sees this machine's paths.
func (*Backend) TrustDir(sandbox backend.Sandbox) string {
	return paths.Resolve(uplink.TrustDir(sandbox.Dir))
}
