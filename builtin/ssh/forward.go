package ssh

import (
	"context"
	"errors"
	"net/netip"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/runtime/backend"
)

// OpenLoopback signs in anew, so that a download never holds up a command's output.
func (r *remote) OpenLoopback(ctx context.Context, sandbox backend.Sandbox) (backend.Loopback, error) {
	route, err := r.routes.planned(sandbox)
	if err != nil {
		return nil, err
	}
	conn, err := dialer{host: sandbox.Host}.dial(ctx, route)
	if err != nil {
		return nil, err
	}
	return loopback{conn}, nil
}

// A loopback has the server make connections, as `ssh -L` does.
type loopback struct{ conn *connection }

func (l loopback) Dial(ctx context.Context, to netip.AddrPort) (backend.Stream, error) {
	stream, err := l.conn.client.DialContext(ctx, "tcp", to.String())
	refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case err == nil:
		return stream.(backend.Stream), nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !refused:
		return nil, abi.Errorf(abi.SandboxGone, "the connection to %s was cut: %w", l.conn.route, backenderr.Cause(err))
	case refusal.Reason == ssh.ConnectionFailed:
		return nil, backend.ErrNothingListens
	}
	return nil, abi.Errorf(abi.Denied, "%s refuses to forward to %s", l.conn.route, to).
		WithHint("check AllowTcpForwarding and PermitOpen in its sshd_config, and the key's options in authorized_keys")
}

func (l loopback) Close() error {
	l.conn.close()
	return nil
}
