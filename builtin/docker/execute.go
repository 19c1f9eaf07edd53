package docker

import (
	"context"
	"errors"
	"io"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/hermbox/hermbox/runtime/backend"
)

func (d *docker) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	e, err := d.engine(sandbox)
	if err != nil {
		return 0, err
	}
	if sandbox.State == "" {
		return 0, errGone()
	}
	process := container.ExecOptions{Cmd: command.Argv}
	status, err := e.run(ctx, sandbox.State, process, command.Files[0], command.Files[1], command.Files[2])
	if !errors.Is(err, errPaused) || sandbox.Trial {
		return status, err
	}
	if err := e.resume(ctx, sandbox.State); err != nil {
		return 0, err
	}
	return e.run(ctx, sandbox.State, process, command.Files[0], command.Files[1], command.Files[2])
}

func (e *engine) isPaused(ctx context.Context, id string) bool {
	found, err := e.ContainerInspect(ctx, id)
	return err == nil && found.ContainerJSONBase != nil && found.State != nil && found.State.Paused
}

// resume lets a paused container go on. Its processes and jobs are as they were.
func (e *engine) resume(ctx context.Context, id string) error {
	if err := e.ContainerUnpause(ctx, id); err != nil && e.isPaused(ctx, id) {
		return e.explain("resuming the paused container", err)
	}
	e.resumed.Store(id, true)
	return nil
}

// run runs a process in a container.
func (e *engine) run(
	ctx context.Context, id string, options container.ExecOptions, stdin io.Reader, stdout, stderr io.Writer,
) (int, error) {
	process, err := e.createProcess(ctx, id, options)
	if err != nil {
		return 0, err
	}
	return e.attach(ctx, id, process, container.ExecAttachOptions{}, stdin, stdout, stderr)
}

func (e *engine) createProcess(ctx context.Context, id string, options container.ExecOptions) (string, error) {
	options.AttachStdin, options.AttachStdout, options.AttachStderr = true, true, true
	process, err := e.ContainerExecCreate(ctx, id, options)
	if err != nil && e.isPaused(ctx, id) {
		return "", errPaused
	}
	if cerrdefs.IsNotFound(err) || cerrdefs.IsConflict(err) || err != nil && e.stopReason(ctx, id) != "" {
		return "", errGone()
	} else if err != nil {
		return "", e.explain("starting a command", err)
	}
	return process.ID, nil
}

// attach starts a process that has been created, and waits for it.
func (e *engine) attach(
	ctx context.Context, id, process string, options container.ExecAttachOptions,
	stdin io.Reader, stdout, stderr io.Writer,
) (int, error) {
	// Not sooner: the client's Events races with its first call, which settles the API's version.
	defer e.watchMemory(id)()
	stream, err := e.ContainerExecAttach(ctx, process, options)
	if err != nil {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		// The request may have arrived, so the process may have started.
		return 0, errLost("the engine did not attach to the command: %w", fromEngine(err))
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	go func() {
		_, _ = io.Copy(stream.Conn, stdin) // a process need not read its input
		_ = stream.CloseWrite()
	}()
	// exitStatus finds out if the stream was cut.
	if options.Tty {
		_, _ = io.Copy(stdout, stream.Reader)
	} else {
		_, _ = stdcopy.StdCopy(stdout, stderr, stream.Reader)
	}
	return e.exitStatus(ctx, id, process)
}

// exitStatus says how a process ended, given that its streams have.
func (e *engine) exitStatus(ctx context.Context, id, processID string) (int, error) {
	// The engine may close the streams a moment before it notes the exit.
	for pause := time.Millisecond; pause < time.Second; pause *= 2 {
		process, err := e.ContainerExecInspect(ctx, processID)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		killed := err == nil && !process.Running && process.ExitCode == 137
		if killed {
			e.awaitExit(ctx, id, time.Second) // a dying container's end is noted after its processes'
		}
		if err != nil || killed {
			if reason := e.stopReason(ctx, id); reason != "" {
				return 0, errLost("the container %s", reason)
			}
		}
		if err != nil {
			break
		} else if !process.Running {
			return process.ExitCode, nil
		}
		time.Sleep(pause)
	}
	return 0, errLost("the connection to the Docker engine at %s was cut", e.address)
}

// awaitExit waits a while for a container to stop.
func (e *engine) awaitExit(ctx context.Context, id string, limit time.Duration) (status int64, exited bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	exits, failed := e.ContainerWait(ctx, id, container.WaitConditionNotRunning)
	select {
	case exit := <-exits:
		return exit.StatusCode, true
	case <-failed:
		return 0, false
	}
}

// stopReason says why a container no longer runs. It is empty if it runs, or if that is not known.
func (e *engine) stopReason(ctx context.Context, id string) string {
	switch found, err := e.ContainerInspect(ctx, id); {
	case cerrdefs.IsNotFound(err):
		return "was removed"
	case err != nil || found.ContainerJSONBase == nil || found.State == nil || found.State.Running ||
		found.State.Paused:
		return ""
	case found.State.OOMKilled:
		return "stopped after running out of memory; raise terminal.container_memory"
	}
	return "was stopped"
}
