package guesttest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

func (h *Host) send(in abi.HTTPRequest, data []byte) (started abi.HTTPStarted, _ error) {
	var body io.Reader = bytes.NewReader(data)
	if in.Stream {
		reader, writer := io.Pipe()
		body, started.Body = reader, h.Writer(writer)
	}
	request, err := http.NewRequestWithContext(h.t.Context(), in.Method, in.URL, body)
	if err != nil {
		return started, abi.Errorf(abi.Invalid, "%w", err)
	}
	if in.Stream {
		request.ContentLength = in.Length
	}
	for name, value := range in.Headers {
		request.Header.Set(name, value)
	}
	maps.Copy(request.Header, h.Header)

	r := &resource{ready: make(chan struct{})}
	go func() {
		defer close(r.ready)
		r.response, r.err = h.transport.RoundTrip(request) //nolint:bodyclose // it becomes a handle
	}()
	started.Request = h.add(r)
	return started, nil
}

func (h *Host) receive(r *resource) (abi.HTTPResponse, error) {
	<-r.ready
	if r.err != nil {
		// Not wrapped: a broken connection's io.EOF would pass for the end of a stream.
		return abi.HTTPResponse{}, abi.Errorf(abi.Unreachable, "%v", r.err)
	}
	headers := map[string]string{}
	for name, values := range r.response.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return abi.HTTPResponse{Status: r.response.StatusCode, Headers: headers, Body: h.Reader(r.response.Body)}, nil
}
