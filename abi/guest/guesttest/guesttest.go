// Package guesttest runs a plugin's handlers in a native unit test, against a server
// that the test starts with net/http/httptest.
//
// It stands in for the host's log, stream and HTTP functions. It enforces nothing: only
// `hermbox plugins test` holds a plugin to its manifest.
package guesttest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// A Host is a [guest.Host] for one test.
type Host struct {
	// Host is what handlers are given.
	guest.Host
	// Header is added to every request, as the real host adds a credential.
	Header http.Header

	t         testing.TB
	transport *http.Transport
	handles   map[abi.Handle]*resource
	last      abi.Handle
}

// A resource is what a handle stands for: a reader, a writer or a request.
type resource struct {
	reader io.Reader
	writer io.Writer

	// ready is closed when the read that is under way has ended, or the response has begun.
	ready    chan struct{}
	data     []byte
	response *http.Response
	err      error
}

// New returns a host whose handles are closed when the test ends.
func New(t testing.TB) *Host {
	h := &Host{Header: http.Header{}, t: t, transport: &http.Transport{}, handles: map[abi.Handle]*resource{}}
	h.Fake = h.serve
	t.Cleanup(func() {
		for _, r := range h.handles {
			r.close()
		}
		h.transport.CloseIdleConnections()
	})
	return h
}

// Reader returns a handle that reads r, such as an [abi.ExecuteRequest]'s Stdin.
func (h *Host) Reader(r io.Reader) abi.Handle { return h.add(&resource{reader: r}) }

// Writer returns a handle that writes to w, such as an [abi.ExecuteRequest]'s Stdout.
func (h *Host) Writer(w io.Writer) abi.Handle { return h.add(&resource{writer: w}) }

func (h *Host) add(r *resource) abi.Handle {
	h.last++
	h.handles[h.last] = r
	return h.last
}

// request has the fields of every function's request.
type request struct {
	abi.LogRequest
	abi.HandleRequest
	abi.WaitRequest
	abi.SpliceRequest
	abi.HTTPRequest
}

func (h *Host) serve(function string, block []byte) []byte {
	header, data, _ := bytes.Cut(block, []byte{0})
	var (
		in     request
		result any
	)
	err := json.Unmarshal(header, &in)
	if err == nil {
		result, data, err = h.answer(function, in, data)
	}
	reply := abi.Reply[any]{Result: &result}
	if err != nil {
		reply, data = abi.Reply[any]{Error: abi.AsError(err)}, nil
	}
	header, _ = json.Marshal(reply) // the abi types always encode
	return append(append(header, 0), data...)
}

func (h *Host) answer(function string, in request, data []byte) (result any, _ []byte, err error) {
	r := cmp.Or(h.handles[in.Handle], &resource{})
	switch {
	case function == abi.FuncLog:
		h.t.Log(in.Message)
	case function == abi.FuncRead && r.reader != nil:
		data, err := r.take()
		if errors.Is(err, io.EOF) {
			return abi.ReadResult{EOF: true}, nil, nil
		}
		return abi.ReadResult{}, data, err
	case function == abi.FuncWrite && r.writer != nil:
		_, err = r.writer.Write(data)
	case function == abi.FuncClose && h.handles[in.Handle] != nil:
		delete(h.handles, in.Handle)
		r.close()
	case function == abi.FuncWait:
		result, err = h.wait(in.WaitRequest)
	case function == abi.FuncSplice:
		result, err = h.splice(in.SpliceRequest)
	case function == abi.FuncHTTPRequest:
		result, err = h.send(in.HTTPRequest, data)
	case function == abi.FuncHTTPResponse && r.ready != nil && r.reader == nil:
		delete(h.handles, in.Handle)
		result, err = h.receive(r)
	case in.Handle != 0:
		err = abi.Errorf(abi.Invalid, "handle %d is not open for %s", in.Handle, function)
	default:
		err = abi.Errorf(abi.Unsupported, "guesttest cannot serve this call of %s", function).
			WithHint("use `hermbox plugins test`")
	}
	if result == nil {
		result = abi.None{}
	}
	return result, nil, err
}

func (r *resource) readAhead() <-chan struct{} {
	if r.ready == nil {
		ready := make(chan struct{})
		r.ready = ready
		go func() {
			defer close(ready)
			buffer := make([]byte, abi.MaxData)
			n, err := io.ReadAtLeast(r.reader, buffer, 1)
			r.data, r.err = buffer[:n], err
		}()
	}
	return r.ready
}

func (r *resource) take() ([]byte, error) {
	if <-r.readAhead(); r.err == nil {
		r.ready = nil
	}
	return r.data, r.err
}

func (r *resource) close() {
	for _, end := range []any{r.reader, r.writer} {
		if closer, ok := end.(io.Closer); ok {
			closer.Close()
		}
	}
}

func (h *Host) wait(in abi.WaitRequest) (abi.WaitResult, error) {
	var cases []reflect.SelectCase
	for _, handle := range in.Handles {
		r := h.handles[handle]
		if r == nil || r.writer != nil {
			return abi.WaitResult{}, abi.Errorf(abi.Invalid, "handle %d is not readable", handle)
		}
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(r.readAhead())})
	}
	if in.TimeoutMS > 0 {
		timeout := time.After(time.Duration(in.TimeoutMS) * time.Millisecond)
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(timeout)})
	}
	if chosen, _, _ := reflect.Select(cases); chosen < len(in.Handles) {
		return abi.WaitResult{Ready: in.Handles[chosen]}, nil
	}
	return abi.WaitResult{}, nil
}

func (h *Host) splice(in abi.SpliceRequest) (abi.HandleResult, error) {
	from, to := h.handles[in.From], h.handles[in.To]
	if from == nil || from.reader == nil || to == nil || to.writer == nil {
		return abi.HandleResult{}, abi.Errorf(abi.Invalid, "splice takes a readable and a writable handle")
	}
	delete(h.handles, in.From)
	if !in.KeepOpen {
		delete(h.handles, in.To)
	}
	outcome, report := io.Pipe()
	go func() {
		var err error
		if in.Field == "" {
			_, err = io.Copy(to.writer, &resourceReader{resource: from})
		} else {
			err = copyField(in.Field, &resourceReader{resource: from}, to.writer, report)
		}
		from.close()
		if !in.KeepOpen {
			to.close()
		}
		report.CloseWithError(err)
	}()
	return abi.HandleResult{Handle: h.Reader(outcome)}, nil
}

// A resourceReader reads a resource, beginning with what was read ahead.
type resourceReader struct {
	*resource
	unread []byte
}

func (t *resourceReader) Read(p []byte) (n int, err error) {
	if len(t.unread) == 0 {
		t.unread, err = t.take()
	}
	n = copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, err
}

func copyField(field string, from io.Reader, to, rest io.Writer) error {
	objects := json.NewDecoder(from)
	objects.UseNumber()
	for {
		var object map[string]any
		if err := objects.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return abi.Errorf(abi.Unreachable, "%w", err)
		}
		if text, ok := object[field].(string); ok {
			if _, err := io.WriteString(to, text); err != nil {
				return err
			}
			object[field] = len(text)
		}
		if err := json.NewEncoder(rest).Encode(object); err != nil {
			return err
		}
	}
}
