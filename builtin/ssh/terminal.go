package ssh

import (
	"context"
	"io"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

// ExecuteOnTerminal implements [backend.Interactive].
func (r *remote) ExecuteOnTerminal(
	ctx context.Context, sandbox backend.Sandbox, command backend.Command, terminal console.Terminal,
) (int, error) {
	s, err := r.open(ctx, sandbox)
	if err != nil {
		return 0, err
	}
	if err := s.requestTerminal(ctx, terminal.Size); err != nil {
		s.close()
		return 0, err
	}
	command.Started(0)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for {
			select {
			case size := <-terminal.Resized:
				_, _ = s.channel.SendRequest("window-change", false, windowOf(size)) // run reports a cut
			case <-ctx.Done():
				return
			}
		}
	}()
	// A terminal has one stream.
	return s.run(ctx, command.Argv, terminal.Keys, terminal.Screen, io.Discard)
}

// requestTerminal sends the request of RFC 4254, section 6.2. The command brings its own TERM.
func (s *session) requestTerminal(ctx context.Context, size console.Size) error {
	type text struct{ Value string }
	const noModes = "\x00"
	payload := slices.Concat(ssh.Marshal(text{"xterm"}), windowOf(size), ssh.Marshal(text{noModes}))
	defer context.AfterFunc(ctx, func() { s.channel.Close() })()
	accepted, err := s.channel.SendRequest("pty-req", true, payload)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return abi.Errorf(abi.Unreachable, "the connection to %s was cut", s.conn.route).WithHint("try again")
	case !accepted:
		return abi.Errorf(abi.Denied, "%s gives this account no terminal", s.conn.route).
			WithHint("see PermitTTY in its sshd_config, and no-pty or restrict in authorized_keys")
	}
	return nil
}

func windowOf(size console.Size) []byte {
	return ssh.Marshal(struct{ Columns, Rows, Width, Height uint32 }{
		Columns: uint32(size.Columns), Rows: uint32(size.Rows),
	})
}
