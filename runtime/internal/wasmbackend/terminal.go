package wasmbackend

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

// ExecuteOnTerminal implements [backend.Interactive] for a jail. The ABI gives other plugins no way to do it.
func (p *Backend) ExecuteOnTerminal(
	ctx context.Context, sandbox backend.Sandbox, command backend.Command, terminal console.Terminal,
) (int, error) {
	if p.manifest.Capabilities.Confined == nil {
		return 0, errors.ErrUnsupported
	}
	host := p.newCall(ctx, sandbox)
	defer host.Close()
	request := abi.ExecuteRequest{Sandbox: sandbox.Sandbox}
	return p.executeOpaque(ctx, request, host, host.AddConfined(func(ctx context.Context) (int, error) {
		return p.jails.RunOnTerminal(ctx, sandbox, command, terminal)
	}))
}
