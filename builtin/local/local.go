// Package local is the backend that runs commands on this machine, as the user,
// with nothing between them and the user's files.
package local

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/runtime/backend"
)

// New returns the local backend.
func New() backend.Backend { return local{} }

type local struct{}

func (local) Manifest() abi.Manifest {
	return abi.Manifest{
		Name:        "local",
		Kind:        "backend",
		ABI:         abi.Version,
		Transport:   abi.Duplex,
		DisplayName: "Local",
		Description: "This machine, as you, unconfined",
	}
}

func (local) Execute(ctx context.Context, _ backend.Sandbox, command backend.Command) (int, error) {
	return run(ctx, command, process.NewSession())
}

func run(ctx context.Context, command backend.Command, session *syscall.SysProcAttr) (int, error) {
	cmd := exec.CommandContext(ctx, command.Argv[0], command.Argv[1:]...)
	cmd.Env = append([]string{}, command.Env...) // nil would mean hermbox's own
	cmd.Dir = string(os.PathSeparator)           // hermbox's own may have been deleted
	cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Files[0], command.Files[1], command.Files[2]
	cmd.ExtraFiles = command.Files[3:]
	cmd.SysProcAttr = session
	cmd.Cancel = func() error {
		process.KillGroup(cmd.Process.Pid)
		return nil
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	command.Started(cmd.Process.Pid)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return process.Status(cmd.ProcessState.Sys().(syscall.WaitStatus)), ctx.Err()
}

func (local) Create(context.Context, backend.Sandbox) (abi.Created, error) { return abi.Created{}, nil }

func (local) Cleanup(context.Context, backend.Sandbox) error { return nil }

func (local) Doctor(context.Context, backend.Sandbox) ([]abi.Check, error) { return nil, nil }
