package guest

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// A Request is an HTTP request. The host adds the credential.
type Request struct {
	Method  string
	URL     string
	Headers map[string]string
	Body    []byte
}

// A Response is an answer of any status. Header names are in lower case.
type Response struct {
	Status  int
	Headers map[string]string
	// Body must be closed or spliced. Wrap it in a json.Decoder to read NDJSON.
	Body *Stream
}

// URL returns the value of a url setting followed by path, which may have a query. Escape
// what goes into path with package net/url.
func URL(sandbox abi.Sandbox, setting, path string) string {
	return strings.TrimRight(Setting[string](sandbox, setting), "/") + path
}

// JSON sends in, unless it is nil, and decodes the response into out, unless that is
// nil. A status other than 2xx is an error, as [Response.Err] describes. It needs the
// http capability.
func (h Host) JSON(method, url string, in, out any) error {
	request, err := Request{Method: method, URL: url}.WithJSON(in)
	if err != nil {
		return err
	}
	response, err := h.Do(request)
	if err != nil {
		return err
	}
	return response.Decode(out)
}

// WithJSON returns the request with value as its body. For nil it is unchanged.
func (r Request) WithJSON(value any) (_ Request, err error) {
	if value == nil {
		return r, nil
	}
	headers := map[string]string{"Content-Type": "application/json"}
	maps.Copy(headers, r.Headers)
	r.Headers = headers
	r.Body, err = json.Marshal(value)
	return r, err
}

// Do sends a request and waits for the response to begin. It needs the http capability.
func (h Host) Do(request Request) (*Response, error) {
	exchange, err := h.Send(request)
	if err != nil {
		return nil, err
	}
	return exchange.Response()
}

// Send is [Host.Do] without the wait, so that several requests can share a round trip.
func (h Host) Send(request Request) (*Exchange, error) {
	if len(request.Body) <= abi.MaxData {
		return h.start(abi.HTTPRequest{Method: request.Method, URL: request.URL, Headers: request.Headers},
			request.Body)
	}
	exchange, err := h.Start(request.Method, request.URL, request.Headers, int64(len(request.Body)))
	if err != nil {
		return nil, err
	}
	// If the service stops listening early, its response says more than these errors.
	_, _ = exchange.Body.Write(request.Body)
	_ = exchange.Body.Close()
	return exchange, nil
}

// DoWith is [Host.Do] for a body of three parts: the request's own, content, and trailer.
// The host copies content, so it never passes through the plugin.
func (h Host) DoWith(request Request, content abi.Content, trailer []byte) (*Response, error) {
	length := int64(len(request.Body)+len(trailer)) + content.Length
	exchange, err := h.Start(request.Method, request.URL, request.Headers, length)
	if err != nil {
		return nil, err
	}
	// If the service stops listening early, its response says more than an error in writing.
	// A body that is short of its length fails the request.
	_, _ = exchange.Body.Write(request.Body)
	copying := abi.SpliceRequest{From: content.Handle, To: exchange.Body.Handle(), KeepOpen: true}
	spliced, _, err := call[abi.HandleResult](h, abi.FuncSplice, importSplice, copying, nil)
	if err != nil {
		return nil, err
	}
	if h.Finish(spliced.Handle) == nil {
		_, _ = exchange.Body.Write(trailer)
	}
	_ = exchange.Body.Close()
	return exchange.Response()
}

// An Exchange is a request that is under way.
type Exchange struct {
	// Handle can be given to [Host.Wait], to learn when Response would not block.
	Handle abi.Handle
	// Body takes the request's body, which ends when it is closed. It can be spliced to.
	Body *Stream

	host Host
}

// Start begins a request whose body is a stream, of length bytes or, for zero, of any
// length. It needs the http capability.
func (h Host) Start(method, url string, headers map[string]string, length int64) (*Exchange, error) {
	return h.start(abi.HTTPRequest{Method: method, URL: url, Headers: headers, Stream: true, Length: length}, nil)
}

func (h Host) start(request abi.HTTPRequest, body []byte) (*Exchange, error) {
	started, _, err := call[abi.HTTPStarted](h, abi.FuncHTTPRequest, importHTTPRequest, request, body)
	if err != nil {
		return nil, err
	}
	return &Exchange{Handle: started.Request, Body: h.Stream(started.Body), host: h}, nil
}

// Response waits for the response to begin, which it may before Body is closed.
func (e *Exchange) Response() (*Response, error) {
	request := abi.HandleRequest{Handle: e.Handle}
	response, _, err := call[abi.HTTPResponse](e.host, abi.FuncHTTPResponse, importHTTPResponse, request, nil)
	if err != nil {
		return nil, err
	}
	return e.host.response(response), nil
}

func (h Host) response(r abi.HTTPResponse) *Response {
	return &Response{Status: r.Status, Headers: r.Headers, Body: h.Stream(r.Body)}
}

// Decode returns [Response.Err], or else reads the JSON body into out, unless that is
// nil. It closes the body.
func (r *Response) Decode(out any) error {
	if err := r.Err(); err != nil {
		return err
	}
	body, err := io.ReadAll(r.Body) // to its end, so that the connection can serve again
	closeErr := r.Body.Close()
	if err := cmp.Or(err, closeErr); err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(body, out); err != nil {
		return abi.Errorf(abi.Unreachable, "the service's answer is not the JSON that was expected: %w", err).
			WithHint("check the backend's URL")
	}
	return nil
}

// Err returns nil for a status of 2xx. For any other it closes the body, and returns
// a [StatusError].
func (r *Response) Err() error {
	if r.Status/100 == 2 {
		return nil
	}
	return r.failure()
}

func (r *Response) failure() error {
	defer r.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(r.Body, abi.MaxData)) // the status says enough
	return &StatusError{Status: r.Status, Headers: r.Headers, Body: body}
}
