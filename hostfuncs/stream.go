package hostfuncs

import (
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// AddReader returns a handle that reads r. Closing r must interrupt a read.
func (c *Call) AddReader(r io.ReadCloser) abi.Handle { return c.add(c.newStream(r, r)) }

func (c *Call) newStream(r io.Reader, resource io.Closer) *stream {
	s := &stream{reader: r, Closer: c.closer(resource)}
	var buffer []byte // a piece is copied before the next is asked for
	s.next = func() piece {
		if buffer == nil {
			buffer = make([]byte, abi.MaxData)
		}
		n, err := io.ReadAtLeast(s.reader, buffer, 1)
		return piece{data: buffer[:n], err: err}
	}
	return s
}

// AddWriter returns a handle that writes to w. Closing w must interrupt a write.
func (c *Call) AddWriter(w io.WriteCloser) abi.Handle {
	return c.add(sink{Writer: w, Closer: c.closer(w)})
}

// AddOutput is [Call.AddWriter] for a command's output, which the caller masks itself and
// never shows to the plugin. A channel that is spliced to it arrives byte for byte.
func (c *Call) AddOutput(w io.WriteCloser) abi.Handle {
	return c.add(sink{Writer: w, Closer: c.closer(w), output: true})
}

type sink struct {
	io.Writer
	io.Closer
	output bool
}

// An aborter is a writer that can tell its peer that the data is incomplete.
type aborter interface{ abort(error) }

// A piece is the outcome of one read.
type piece struct {
	abi.ReadResult
	data []byte
	err  error
}

// A waitable is what wait accepts, and a readable what read does.
type (
	waitable interface {
		io.Closer
		// ready returns a channel that is closed once the handle's next use would not block.
		ready() <-chan struct{}
	}
	readable interface {
		waitable
		take() piece
	}
)

// A source can tell whether a read would block, by doing that read ahead of time.
type source struct {
	next  func() piece
	begun bool
	done  chan struct{} // nil when no read is under way; closed when it has ended
	ahead piece
}

func (s *source) ready() <-chan struct{} {
	if s.done == nil {
		done := make(chan struct{})
		s.done, s.begun = done, true
		go func() {
			defer close(done)
			s.ahead = s.next()
		}()
	}
	return s.done
}

// take returns the next piece. An error is returned again by every later take.
func (s *source) take() piece {
	<-s.ready()
	if s.ahead.err == nil {
		s.done = nil
	}
	return s.ahead
}

// A stream is a source of plain bytes, which can be spliced.
type stream struct {
	source
	reader io.Reader
	// unmasked is what reader masks, if it may go to an output without that.
	unmasked io.Reader
	io.Closer
}

func (c *Call) read(request abi.HandleRequest, _ []byte) (abi.ReadResult, []byte, error) {
	from, err := lookup[readable](c, request.Handle, "readable")
	if err != nil {
		return abi.ReadResult{}, nil, err
	}
	next := from.take()
	if errors.Is(next.err, io.EOF) {
		return abi.ReadResult{EOF: true}, nil, nil
	}
	return next.ReadResult, next.data, next.err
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
		from, err := lookup[waitable](c, handle, "readable")
		if err != nil {
			return abi.WaitResult{}, err
		}
		await(from.ready())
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
	from, err := lookup[*stream](c, request.From, "a readable stream")
	if err != nil {
		return abi.HandleResult{}, err
	}
	to, err := lookup[sink](c, request.To, "writable")
	if err != nil {
		return abi.HandleResult{}, err
	}
	handles := 1
	if request.KeepOpen {
		handles++ // the plugin and the splice each hold it
	}
	if err := c.reserve(handles); err != nil {
		return abi.HandleResult{}, err
	}
	delete(c.handles, request.From)
	if request.KeepOpen {
		to.Closer = closeFunc(func() error { return nil })
	} else {
		delete(c.handles, request.To)
	}
	c.spliced.Add(2)
	// Once reading has begun the mask may be holding bytes back, and a field leaves a rest.
	if to.output && from.unmasked != nil && !from.begun && request.Field == "" {
		from.reader = from.unmasked
	}

	outcome, report := io.Pipe()
	go func() {
		var err error
		if request.Field == "" {
			err = from.copyTo(to)
		} else {
			err = from.copyField(request.Field, to, report)
		}
		if peer, ok := to.Writer.(aborter); ok && err != nil {
			peer.abort(err)
		}
		from.Close()
		if closeErr := to.Close(); err == nil {
			err = closeErr
		}
		c.spliced.Add(-2)
		report.CloseWithError(err)
	}()
	return abi.HandleResult{Handle: c.AddReader(outcome)}, nil
}

// copyTo copies the rest of the stream, beginning with what was read ahead.
func (s *stream) copyTo(w io.Writer) error {
	first := s.take()
	err := first.err
	if err == nil {
		_, err = w.Write(first.data)
	}
	if err == nil {
		_, err = io.Copy(w, s.reader)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
