package hostfuncs

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/kept"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A Scope is what one plugin may reach for one sandbox. The zero value is nothing.
type Scope struct {
	Manifest abi.Manifest
	// Sandbox gives the operator's settings, and through its Host the credentials.
	Sandbox     backend.Sandbox
	Connections *Connections
}

// Connections are those that one plugin keeps alive between its calls. The zero value
// is ready, and is safe for concurrent use.
type Connections struct{ pool egress.Pool }

// Close ends the connections that are idle.
func (c *Connections) Close() { c.pool.Close() }

// key returns the name by which the operator knows a setting.
func (s Scope) key(setting string) string { return s.Manifest.Key(setting) }

// A Call is all that a plugin can reach during one call of an export. Handles live
// here and not in the plugin, so they are released however the call ends.
//
// Like a plugin's instance, a Call serves one goroutine at a time.
type Call struct {
	ctx     context.Context
	cancel  context.CancelFunc
	scope   Scope
	masker  masker
	logLine func(string)
	logged  int
	// unstored is what is kept for a call that has no sandbox's directory, as doctor has none.
	unstored atomic.Pointer[kept.Fields]

	handles    map[abi.Handle]io.Closer
	lastHandle abi.Handle
	spliced    atomic.Int32 // handles that running splices have taken over
}

// NewCall starts a call. Host functions stop blocking when ctx is done. Each line
// that the plugin logs is given to logLine, unfiltered, and so is one for each request
// that it makes and each program that it runs.
func NewCall(ctx context.Context, scope Scope, logLine func(string)) *Call {
	ctx, cancel := context.WithCancel(ctx)
	return &Call{
		ctx: ctx, cancel: cancel, scope: scope, masker: scope.masker(), logLine: logLine,
		handles: map[abi.Handle]io.Closer{},
	}
}

// Close releases every handle, and stops whatever runs in the background.
func (c *Call) Close() {
	c.cancel()
	for handle, resource := range c.handles {
		resource.Close()
		delete(c.handles, handle)
	}
}

// maxHandles bounds the open handles of one call, and so its connections and buffers.
const maxHandles = 64

// reserve returns an error unless there is room for n more handles.
func (c *Call) reserve(n int) error {
	if len(c.handles)+int(c.spliced.Load())+n > maxHandles {
		return abi.Errorf(abi.LimitExceeded, "a call may hold %d open handles", maxHandles).
			WithHint("close each handle when it has served")
	}
	return nil
}

// closer returns a function that closes a resource once. The end of the call does so
// too, which interrupts whatever is blocked on it.
func (c *Call) closer(resource io.Closer) closeFunc {
	closeOnce := sync.OnceValue(resource.Close)
	stop := context.AfterFunc(c.ctx, func() { _ = closeOnce() })
	return func() error {
		stop() // a call may last for hours
		return closeOnce()
	}
}

type closeFunc func() error

func (f closeFunc) Close() error { return f() }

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
