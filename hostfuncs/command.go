package hostfuncs

import (
	"github.com/hermbox/hermbox/abi"
)

// A Command is opaque to the plugin, which can have it run once and do nothing else.
// Its fields are the host's own record, to be read when the export has returned.
type Command struct {
	Handle   abi.Handle
	Ran      bool
	ExitCode int
	Err      error
}

// A pending command is one that has yet to run. How is the capability's to know.
type pending[How any] struct {
	record *Command
	how    How
}

func (pending[How]) Close() error { return nil }

func addCommand[How any](c *Call, how How) *Command {
	record := &Command{}
	record.Handle = c.add(pending[How]{record, how})
	return record
}

// runCommand uses up a command's handle, and records what run makes of it.
func runCommand[How any](c *Call, handle abi.Handle, run func(How) (exitCode int, err error)) (int, error) {
	command, err := lookup[pending[How]](c, handle, "a command that has yet to run")
	if err != nil {
		return 0, err
	}
	delete(c.handles, handle)
	record := command.record
	record.Ran = true
	record.ExitCode, record.Err = run(command.how)
	return record.ExitCode, record.Err
}
