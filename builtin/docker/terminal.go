package docker

import (
	"context"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

// ExecuteOnTerminal implements [backend.Interactive].
func (d *docker) ExecuteOnTerminal(
	ctx context.Context, sandbox backend.Sandbox, command backend.Command, terminal console.Terminal,
) (int, error) {
	e, err := d.engine(sandbox)
	if err != nil {
		return 0, err
	}
	process, err := e.createProcess(ctx, sandbox.State, container.ExecOptions{
		Cmd: command.Argv, Tty: true, ConsoleSize: dimensions(terminal.Size), DetachKeys: detachKeys,
	})
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for {
			select {
			case size := <-terminal.Resized:
				wanted := container.ResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)}
				_ = e.ContainerExecResize(ctx, process, wanted) // the process may have ended
			case <-ctx.Done():
				return
			}
		}
	}()
	attach := container.ExecAttachOptions{Tty: true, ConsoleSize: dimensions(terminal.Size)}
	return e.attach(ctx, sandbox.State, process, attach, terminal.Keys, terminal.Screen, nil)
}

func dimensions(size console.Size) *[2]uint { return &[2]uint{uint(size.Rows), uint(size.Columns)} }

// detachKeys cannot be turned off, and the engine holds a key back that could begin them. By default
// that is Ctrl-P, which shells and editors need. These begin with a key that hardly any program uses.
const detachKeys = "ctrl-^,ctrl-@,ctrl-^,ctrl-_,ctrl-@,ctrl-]"
