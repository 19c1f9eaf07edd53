package hostfuncs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// An exchange is a request whose response the plugin has yet to ask for.
type exchange struct {
	request checkedRequest
	cancel  context.CancelFunc

	done     chan struct{}
	response *http.Response
	err      error
}

func (e *exchange) ready() <-chan struct{} { return e.done }

func (e *exchange) Close() error {
	e.cancel()
	return nil
}

// An upload is a request's body. One that is cut off must not look complete.
type upload struct {
	ctx     context.Context
	request checkedRequest
	pipe    *io.PipeWriter
}

func (u upload) Write(p []byte) (int, error) {
	n, err := u.pipe.Write(p)
	if err != nil {
		err = abi.Errorf(abi.Unreachable, "%s ended before its body did", u.request).WithHint("its response says why")
	}
	return n, err
}

func (u upload) Close() error    { return u.pipe.CloseWithError(u.ctx.Err()) }
func (u upload) abort(err error) { u.pipe.CloseWithError(err) }

func (c *Call) httpRequest(request abi.HTTPRequest, data []byte) (started abi.HTTPStarted, _ []byte, _ error) {
	handles := 1
	if request.Stream {
		handles++
	}
	if request.Stream && len(data) > 0 || request.Length < 0 {
		return started, nil, abi.Errorf(abi.Invalid, "a streamed request takes no data, and no negative length")
	}
	if err := c.reserve(handles); err != nil {
		return started, nil, err
	}
	checked, err := c.admit(c.scope.Manifest.Capabilities.HTTP, request.Method, request.URL, request.Headers)
	if err != nil {
		return started, nil, err
	}

	ctx, cancel := context.WithCancel(c.ctx)
	// data lies in the plugin's memory, which the plugin is about to get back.
	outgoing, err := http.NewRequestWithContext(ctx, checked.method, checked.url.Full(),
		bytes.NewReader(slices.Clone(data)))
	if err != nil {
		cancel()
		return started, nil, abi.Errorf(abi.Invalid, "%w", err)
	}
	outgoing.Header = checked.header
	if request.Stream {
		body, pipe := io.Pipe()
		context.AfterFunc(ctx, func() { body.CloseWithError(ctx.Err()) })
		outgoing.Body, outgoing.GetBody, outgoing.ContentLength = body, nil, -1
		if request.Length > 0 {
			outgoing.ContentLength = request.Length
		}
		started.Body = c.AddWriter(upload{ctx, checked, pipe})
	}
	e := &exchange{request: checked, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(e.done)
		e.response, e.err = checked.transport.RoundTrip(outgoing) //nolint:bodyclose // cancel releases it
		if e.err == nil {
			e.err = c.removeSecrets(checked, e.response)
		}
	}()
	started.Request = c.add(e)
	return started, nil, nil
}

func (c *Call) httpResponse(request abi.HandleRequest) (abi.HTTPResponse, error) {
	e, err := lookup[*exchange](c, request.Handle, "a request that awaits its response")
	if err != nil {
		return abi.HTTPResponse{}, err
	}
	delete(c.handles, request.Handle)
	<-e.done
	if e.err != nil {
		e.cancel()
		return abi.HTTPResponse{}, e.request.failed(e.err)
	}
	return c.deliver(e.request, e.response, e.cancel)
}

// deliver hands a response to the plugin. release ends the request, and interrupts a read.
func (c *Call) deliver(request checkedRequest, response *http.Response, release func()) (abi.HTTPResponse, error) {
	c.logLine(fmt.Sprintf("%s: %d", request, response.StatusCode))
	body := struct {
		io.Reader
		io.Closer
	}{c.masker.body(request, response.Body), closeFunc(func() error {
		release()
		response.Body.Close()
		return nil
	})}
	// The transport has asked for gzip and undone it. In any other encoding a secret
	// would go unnoticed.
	isEncoded := func(name string) bool { return !strings.EqualFold(name, "identity") }
	if slices.ContainsFunc(response.Header.Values("Content-Encoding"), isEncoded) {
		body.Close()
		return abi.HTTPResponse{}, abi.Errorf(abi.Denied, "the response to %s is in an encoding that was not asked for",
			request)
	}
	return abi.HTTPResponse{
		Status:  response.StatusCode,
		Headers: c.masker.headers(response.Header),
		Body:    c.AddReader(body),
	}, nil
}

// failed gives a network error its kind. The result does not wrap err, so that a
// broken connection's io.EOF can never pass for the end of a stream.
func (a checkedRequest) failed(err error) error {
	if refusal, ok := errors.AsType[*abi.Error](err); ok {
		return refusal
	}
	return abi.Errorf(abi.Unreachable, "%s: %v", a, err).WithHint("check the URL, the network and HTTPS_PROXY")
}
