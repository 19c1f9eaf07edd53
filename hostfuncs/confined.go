package hostfuncs

import (
	"context"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/confine"
)

type confinedRun = func(context.Context) (exitCode int, err error)

// AddConfined adds a command that run starts under confinement and waits for.
func (c *Call) AddConfined(run func(context.Context) (exitCode int, err error)) *Command {
	return addCommand(c, run)
}

func (c *Call) runConfined(request abi.CommandRequest) (abi.Executed, error) {
	exitCode, err := runCommand(c, request.Command, func(run confinedRun) (int, error) { return run(c.ctx) })
	return abi.Executed{ExitCode: exitCode}, err
}

func (c *Call) checkConfined(abi.None) (abi.Diagnosis, error) {
	return abi.Diagnosis{Checks: confine.Diagnose()}, nil
}
