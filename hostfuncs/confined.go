package hostfuncs

import (
	"context"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/confine"
)

// A command is opaque to the plugin: it can run it once, and do nothing else.
type command func(context.Context) (exitCode int, err error)

func (command) Close() error { return nil }

// AddConfined returns a handle for a command that run starts under confinement and
// waits for.
func (c *Call) AddConfined(run func(context.Context) (exitCode int, err error)) abi.Handle {
	return c.add(command(run))
}

func (c *Call) runConfined(request abi.CommandRequest) (abi.Executed, error) {
	run, err := lookup[command](c, request.Command, "a command that has yet to run")
	if err != nil {
		return abi.Executed{}, err
	}
	delete(c.handles, request.Command)
	exitCode, err := run(c.ctx)
	return abi.Executed{ExitCode: exitCode}, err
}

func (c *Call) checkConfined(abi.None) (abi.Diagnosis, error) {
	return abi.Diagnosis{Checks: confine.Diagnose()}, nil
}
