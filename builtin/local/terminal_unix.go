//go:build unix

package local

import (
	"context"
	"os"

	"github.com/hermbox/hermbox/internal/pty"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

// ExecuteOnTerminal implements [backend.Interactive].
func (local) ExecuteOnTerminal(
	ctx context.Context, _ backend.Sandbox, command backend.Command, terminal console.Terminal,
) (int, error) {
	master, slave, err := pty.Open(terminal.Size)
	if err != nil {
		return 0, err
	}
	defer slave.Close()
	finish, err := pty.Relay(master, terminal)
	if err != nil {
		return 0, err
	}
	defer finish()
	command.Files = []*os.File{slave, slave, slave}
	return run(ctx, command, pty.NewSession())
}
