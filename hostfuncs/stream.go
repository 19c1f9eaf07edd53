package hostfuncs

import (
	"context"
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// maxHandles bounds the handles of one call.
const maxHandles = 64

// AddReader returns a handle that reads r. Closing r must interrupt a read.
func (c *Call) AddReader(r io.ReadCloser) abi.Handle {
	context.AfterFunc(c.ctx, func() { r.Close() })
	return c.add(&source{ReadCloser: r})
}

// AddWriter returns a handle that writes to w. Closing w must interrupt a write.
func (c *Call) AddWriter(w io.WriteCloser) abi.Handle {
	context.AfterFunc(c.ctx, func() { w.Close() })
	return c.add(sink{w})
}

type sink struct{ io.WriteCloser }

// A source can tell whether a read would block, by doing that read ahead of time.
type source struct {
	io.ReadCloser
	ready chan struct{} // nil when no read is under way; closed when it has ended
	data  []byte
	err   error
}

// readAhead returns a channel that is closed once take would not block.
func (s *source) readAhead() <-chan struct{} {
	if s.ready == nil {
		ready := make(chan struct{})
		s.ready = ready
		go func() {
			defer close(ready)
			buffer := make([]byte, abi.MaxData)
			n, err := io.ReadAtLeast(s.ReadCloser, buffer, 1)
			s.data, s.err = buffer[:n], err
		}()
	}
	return s.ready
}

// take returns the next piece of data. An error is returned again by every later take.
func (s *source) take() ([]byte, error) {
	<-s.readAhead()
	if s.err == nil {
		s.ready = nil
	}
	return s.data, s.err
}

func (c *Call) read(request abi.HandleRequest, _ []byte) (abi.ReadResult, []byte, error) {
	from, err := lookup[*source](c, request.Handle, "readable")
	if err != nil {
		return abi.ReadResult{}, nil, err
	}
	data, err := from.take()
	if errors.Is(err, io.EOF) {
		return abi.ReadResult{EOF: true}, nil, nil
	}
	return abi.ReadResult{}, data, err
}

func (c *Call) write(request abi.HandleRequest, data []byte) (abi.None, []byte, error) {
	to, err := lookup[sink](c, request.Handle, "writable")
	if err == nil {
		_, err = to.Write(data)
	}
	return abi.None{}, nil, err
}

func (c *Call) wait(request abi.WaitRequest) (abi.WaitResult, error) {
	if len(request.Handles) == 0 || len(request.Handles) > maxHandles {
		return abi.WaitResult{}, abi.Errorf(abi.Invalid, "wait takes 1 to %d handles", maxHandles)
	}
	var cases []reflect.SelectCase
	await := func(channel any) {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)})
	}
	for _, handle := range request.Handles {
		from, err := lookup[*source](c, handle, "readable")
		if err != nil {
			return abi.WaitResult{}, err
		}
		await(from.readAhead())
	}
	await(c.ctx.Done())
	if request.TimeoutMS > 0 {
		await(time.After(time.Duration(request.TimeoutMS) * time.Millisecond))
	}
	if chosen, _, _ := reflect.Select(cases); chosen < len(request.Handles) {
		return abi.WaitResult{Ready: request.Handles[chosen]}, nil
	}
	return abi.WaitResult{}, c.ctx.Err()
}

func (c *Call) splice(request abi.SpliceRequest) (abi.HandleResult, error) {
	from, err := lookup[*source](c, request.From, "readable")
	if err != nil {
		return abi.HandleResult{}, err
	}
	to, err := lookup[sink](c, request.To, "writable")
	if err != nil {
		return abi.HandleResult{}, err
	}
	delete(c.handles, request.From)
	delete(c.handles, request.To)

	outcome, report := io.Pipe()
	go func() {
		err := from.copyTo(to)
		from.Close()
		report.CloseWithError(errors.Join(err, to.Close()))
	}()
	return abi.HandleResult{Handle: c.AddReader(outcome)}, nil
}

// copyTo copies the rest of the source, beginning with what was read ahead.
func (s *source) copyTo(w io.Writer) error {
	data, err := s.take()
	if err == nil {
		_, err = w.Write(data)
	}
	if err == nil {
		_, err = io.Copy(w, s.ReadCloser)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
