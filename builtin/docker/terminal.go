package docker

import (
	"context"
	"time"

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
	options := container.ExecOptions{Cmd: command.Argv, Tty: true, DetachKeys: detachKeys}
	process, err := e.createProcess(ctx, sandbox.State, options)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go e.followSize(ctx, process, terminal, command.Started)
	withTerminal := container.ExecAttachOptions{Tty: true}
	return e.attach(ctx, sandbox.State, process, withTerminal, terminal.Keys, terminal.Screen, nil)
}

// followSize gives a process its first size too, which Podman and Docker before 23 take only once it runs.
func (e *engine) followSize(ctx context.Context, process string, terminal console.Terminal, sized func(int)) {
	resize := func(size console.Size) error {
		wanted := container.ResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)}
		return e.ContainerExecResize(ctx, process, wanted)
	}
	// An engine that keeps refusing leaves the program with no size, which is better than no program.
	for pause := time.Millisecond; pause < 10*time.Second && ctx.Err() == nil; pause *= 2 {
		if err := resize(terminal.Size); err == nil {
			break
		}
		time.Sleep(pause)
	}
	sized(0)
	for {
		select {
		case size := <-terminal.Resized:
			_ = resize(size) // the process may have ended
		case <-ctx.Done():
			return
		}
	}
}

// detachKeys cannot be turned off, and the engine holds a key back that could begin them. By default
// that is Ctrl-P, which shells and editors need. These begin with a key that hardly any program uses.
const detachKeys = "ctrl-^,ctrl-@,ctrl-^,ctrl-_,ctrl-@,ctrl-]"
