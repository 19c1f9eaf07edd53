package hostfuncs

import (
	"context"
	"io"

	"github.com/hermbox/hermbox/abi"
)

// A Call is all that a plugin can reach during one call of an export. Handles live
// here and not in the plugin, so they are released however the call ends.
//
// Like a plugin's instance, a Call serves one goroutine at a time.
type Call struct {
	ctx     context.Context
	cancel  context.CancelFunc
	logLine func(string)
	logged  int

	handles    map[abi.Handle]io.Closer
	lastHandle abi.Handle
}

// NewCall starts a call. Host functions stop blocking when ctx is done. Each line
// that the plugin logs is given to logLine, unfiltered.
func NewCall(ctx context.Context, logLine func(string)) *Call {
	ctx, cancel := context.WithCancel(ctx)
	return &Call{ctx: ctx, cancel: cancel, logLine: logLine, handles: map[abi.Handle]io.Closer{}}
}

// Close releases every handle, and stops whatever runs in the background.
func (c *Call) Close() {
	c.cancel()
	for handle, resource := range c.handles {
		resource.Close()
		delete(c.handles, handle)
	}
}

// add gives a resource a handle. Handles are not reused, so a stale one can never
// name something else.
func (c *Call) add(resource io.Closer) abi.Handle {
	c.lastHandle++
	c.handles[c.lastHandle] = resource
	return c.lastHandle
}

// lookup returns what a handle stands for, provided that it is a T.
func lookup[T io.Closer](c *Call, handle abi.Handle, what string) (T, error) {
	resource, ok := c.handles[handle].(T)
	if !ok {
		return resource, abi.Errorf(abi.Invalid, "handle %d is not %s", handle, what)
	}
	return resource, nil
}

func (c *Call) close(request abi.HandleRequest) (abi.None, error) {
	resource, err := lookup[io.Closer](c, request.Handle, "open")
	if err != nil {
		return abi.None{}, err
	}
	delete(c.handles, request.Handle)
	return abi.None{}, resource.Close()
}
