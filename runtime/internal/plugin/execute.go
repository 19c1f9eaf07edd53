package plugin

import (
	"context"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// executed is [abi.Executed], with a way to tell a missing exit code from success.
type executed struct {
	ExitCode *int `json:"exit_code"`
}

// Execute implements [backend.Backend].
func (p *Plugin) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	if p.manifest.Capabilities.Confined != nil {
		return p.executeConfined(ctx, sandbox, command)
	}
	host := p.newCall(ctx)
	defer host.Close()
	result, err := call[executed](ctx, p, abi.ExportExecute, abi.ExecuteRequest{
		Sandbox: sandbox.Sandbox,
		Argv:    command.Argv,
		Stdin:   host.AddReader(command.Files[0]),
		Stdout:  host.AddWriter(command.Files[1]),
		Stderr:  host.AddWriter(command.Files[2]),
	}, host)
	switch {
	case err != nil:
		return 0, err
	case result.ExitCode == nil || *result.ExitCode < 0 || *result.ExitCode > 255:
		return 0, p.fault(abi.ExportExecute, "its reply has no exit_code from 0 to 255")
	}
	return *result.ExitCode, nil
}

// executeConfined reports what the host saw of the command, whatever the plugin says.
func (p *Plugin) executeConfined(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	var (
		ran      bool
		exitCode int
		runErr   error
	)
	host := p.newCall(ctx)
	defer host.Close()
	handle := host.AddConfined(func(ctx context.Context) (int, error) {
		ran = true
		exitCode, runErr = p.jails.Run(ctx, sandbox, command)
		return exitCode, runErr
	})
	_, err := call[abi.None](ctx, p, abi.ExportExecute, abi.ExecuteRequest{Sandbox: sandbox.Sandbox, Command: handle}, host)
	switch {
	case runErr != nil:
		return 0, runErr
	case err == nil && !ran:
		return 0, p.fault(abi.ExportExecute, "it reported a result without running the command")
	}
	return exitCode, err
}
