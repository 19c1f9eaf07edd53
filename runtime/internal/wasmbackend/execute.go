package wasmbackend

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	"github.com/hermbox/hermbox/runtime/backend"
)

// executed is [abi.Executed], with a way to tell a missing exit code from success.
type executed struct {
	ExitCode *int   `json:"exit_code"`
	Output   string `json:"output"`
}

// Execute implements [backend.Backend]. It has no deadline but the context's, because
// a runner may serve commands for hours.
func (p *Backend) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	host := p.newCall(ctx, sandbox)
	defer host.Close()
	request := abi.ExecuteRequest{Sandbox: sandbox.Sandbox, TimeoutSeconds: secondsLeft(ctx)}
	switch capabilities := p.manifest.Capabilities; {
	case capabilities.Confined != nil:
		return p.executeOpaque(ctx, request, host, host.AddConfined(func(ctx context.Context) (int, error) {
			return p.jails.Run(ctx, sandbox, command)
		}))
	case capabilities.Process != nil:
		return p.executeOpaque(ctx, request, host, host.AddProcess(command))
	case p.manifest.Transport == abi.Simple:
		return p.executeScript(ctx, request, host, command)
	}
	defer interruptWrites(ctx, command.Files[1:3]...)()
	request.Argv = command.Argv
	request.Stdin = host.AddReader(command.Files[0])
	request.Stdout = host.AddOutput(keptOpen{command.Files[1]})
	request.Stderr = host.AddOutput(keptOpen{command.Files[2]})
	result, err := p.execute(ctx, request, host)
	return result.ExitCode, err
}

// Begin implements [backend.Supervised]. It is the host's work, and the plugin is not told.
func (p *Backend) Begin(ctx context.Context, sandbox backend.Sandbox) (end func() []string, _ error) {
	if p.manifest.Capabilities.Confined == nil {
		return func() []string { return nil }, nil
	}
	return p.jails.Begin(ctx, sandbox)
}

// secondsLeft rounds up, so that a service never stops a command before the host would.
func secondsLeft(ctx context.Context) int {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	return max(1, int(math.Ceil(time.Until(deadline).Seconds())))
}

func (p *Backend) execute(ctx context.Context, request abi.ExecuteRequest, host *hostfuncs.Call) (abi.Executed, error) {
	result, err := call[executed](ctx, p, abi.ExportExecute, request, host)
	switch {
	case err != nil:
		return abi.Executed{}, err
	case result.ExitCode == nil || *result.ExitCode < 0 || *result.ExitCode > 255:
		return abi.Executed{}, p.fault(abi.ExportExecute, "its reply has no exit_code from 0 to 255")
	}
	return abi.Executed{ExitCode: *result.ExitCode, Output: result.Output}, nil
}

func (p *Backend) executeScript(
	ctx context.Context, request abi.ExecuteRequest, host *hostfuncs.Call, command backend.Command,
) (int, error) {
	stdout := command.Files[1]
	defer interruptWrites(ctx, stdout)()
	request.Script, request.Stdout = command.Script, host.AddWriter(keptOpen{stdout})
	result, err := p.execute(ctx, request, host)
	if err != nil {
		return 0, err
	}
	if _, err := stdout.WriteString(result.Output); err != nil {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return 0, fmt.Errorf("passing on the output of %s: %w", p.manifest.Name, err)
	}
	return result.ExitCode, nil
}

func interruptWrites(ctx context.Context, files ...*os.File) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		for _, file := range files {
			_ = file.SetWriteDeadline(time.Now()) // only a pipe has one, or needs it
		}
	})
}

// keptOpen outlasts a splice and the call. The plugin's reply may hold more output, or an
// error that the reader must have before it sees the end.
type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

// executeOpaque reports what the host saw of the command, whatever the plugin says.
func (p *Backend) executeOpaque(
	ctx context.Context, request abi.ExecuteRequest, host *hostfuncs.Call, command *hostfuncs.Command,
) (int, error) {
	request.Command = command.Handle
	_, err := call[abi.None](ctx, p, abi.ExportExecute, request, host)
	switch {
	case command.Err != nil:
		return 0, command.Err
	case err == nil && !command.Ran:
		return 0, p.fault(abi.ExportExecute, "it reported a result without running the command")
	case err != nil && command.Ran && abi.AsError(err).Kind == abi.SandboxGone:
		// That kind would have the command run a second time.
		lost := abi.AsError(err)
		lost.Kind = abi.Unreachable
		return command.ExitCode, lost
	}
	return command.ExitCode, err
}
