package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/textfile"
	"github.com/hermbox/hermbox/runtime"
)

// maxJSONSize leaves room for the longest command or reply, or some 45 MiB of input in base64.
const maxJSONSize = 64 << 20

// A route is one call. The OpenAPI file is made from these.
type route struct {
	pattern string
	// query names the parameters that it takes, with a * after one that it needs.
	query   string
	summary string
	endpoint
}

// An endpoint is a handler, with the types of its request and response.
type endpoint struct {
	in, out reflect.Type
	serve   func(*response, *http.Request) error
}

// octets stands for a body that is not JSON.
type octets struct{}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	to := &response{ResponseWriter: w}
	err := rt.checkRequest(r)
	if err == nil {
		err = rt.serve(to, r)
	}
	switch {
	case err == nil:
	case to.begun:
		panic(http.ErrAbortHandler) // so that a part is never taken for the whole
	default:
		fail(w, err)
	}
}

// checkRequest refuses what would be ignored, or would fall back to a default: a misspelt
// or empty backend must not select one that confines less.
func (rt route) checkRequest(r *http.Request) error {
	if rt.in == nil && r.ContentLength != 0 {
		return abi.Errorf(abi.Invalid, "this call takes no body").WithHint("see /openapi.json")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return abi.Errorf(abi.Invalid, "the query cannot be read: %w", err).WithHint("percent-encode its values")
	}
	known := strings.Fields(strings.ReplaceAll(rt.query, "*", ""))
	for name, values := range query {
		if !slices.Contains(known, name) {
			return abi.Errorf(abi.Invalid, "there is no parameter %q", name).WithHint("this call takes %q", known)
		}
		if len(values) > 1 || strings.TrimSpace(values[0]) == "" {
			return abi.Errorf(abi.Invalid, "the parameter %q is empty or repeated", name).
				WithHint("give it one value, or leave it out")
		}
	}
	for name := range strings.FieldsSeq(rt.query) {
		if name, needed := strings.CutSuffix(name, "*"); needed && !query.Has(name) {
			return abi.Errorf(abi.Invalid, "the parameter %q is missing", name).WithHint("see /openapi.json")
		}
	}
	return nil
}

// A response sends each write at once, and knows whether it is too late for an error.
type response struct {
	http.ResponseWriter
	begun bool
}

func (r *response) Write(p []byte) (int, error) {
	r.begun = true
	n, err := r.ResponseWriter.Write(p)
	if err == nil {
		err = http.NewResponseController(r.ResponseWriter).Flush()
	}
	return n, err
}

// gives makes an endpoint that answers with JSON.
func gives[Out any](f func(*http.Request) (Out, error)) endpoint {
	return endpoint{out: reflect.TypeFor[Out](), serve: func(w *response, r *http.Request) error {
		out, err := f(r)
		if err == nil {
			reply(w.ResponseWriter, http.StatusOK, out)
		}
		return err
	}}
}

// shows is [gives] for a call that needs nothing of its request.
func shows[Out any](f func() (Out, error)) endpoint {
	return gives(func(*http.Request) (Out, error) { return f() })
}

// takes is [gives] for a call whose body is JSON.
func takes[In, Out any](f func(context.Context, In) (Out, error)) endpoint {
	e := gives(func(r *http.Request) (out Out, _ error) {
		in, err := decode[In](r)
		if err != nil {
			return out, err
		}
		return f(r.Context(), in)
	})
	e.in = reflect.TypeFor[In]()
	return e
}

// sends makes an endpoint that answers with bytes.
func sends(f func(http.ResponseWriter, *http.Request) error) endpoint {
	return endpoint{out: reflect.TypeFor[octets](), serve: func(w *response, r *http.Request) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		return f(w, r)
	}}
}

func decode[In any](r *http.Request) (in In, _ error) {
	tooLarge := abi.Errorf(abi.LimitExceeded, "the request is larger than %d MiB", maxJSONSize>>20).
		WithHint("send large data with PUT /v1/files")
	if r.ContentLength > maxJSONSize {
		return in, tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxJSONSize+1))
	switch {
	case err != nil:
		return in, abi.Errorf(abi.Invalid, "the request did not arrive whole: %w", err).WithHint("send it again")
	case len(body) > maxJSONSize:
		return in, tooLarge
	case !utf8.Valid(body): // the decoder would alter it in silence
		return in, abi.Errorf(abi.Invalid, "the request is not UTF-8").WithHint("send binary input as stdin_base64")
	}
	decoder := json.NewDecoder(bytes.NewReader(textfile.Decode(body)))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&in); err == nil {
		if _, after := decoder.Token(); !errors.Is(after, io.EOF) {
			err = errors.New("something follows the object")
		}
	}
	if err != nil {
		return in, abi.Errorf(abi.Invalid, "the request is not the JSON that this call takes: %.200w", err).
			WithHint("see /openapi.json")
	}
	return in, nil
}

func encode(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = encode(w, value) // only a client that has gone makes it fail
}

// A failure is the body of every response but a 200.
type failure struct {
	Error *abi.Error `json:"error"`
}

func fail(w http.ResponseWriter, err error) { reply(w, statusOf(err), failure{abi.AsError(err)}) }

// A statusError has a status that its kind does not tell.
type statusError struct {
	error
	status int
}

func withStatus(status int, err error) error { return statusError{err, status} }
func (e statusError) Unwrap() error          { return e.error }

func statusOf(err error) int {
	if known, ok := errors.AsType[statusError](err); ok {
		return known.status
	}
	switch {
	case errors.Is(err, runtime.ErrNoSession):
		return http.StatusNotFound
	case errors.Is(err, config.ErrPinned):
		return http.StatusForbidden
	case errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	switch abi.AsError(err).Kind {
	case abi.Invalid:
		return http.StatusBadRequest
	case abi.Denied:
		return http.StatusForbidden
	case abi.NotConfigured, abi.Unsupported:
		return http.StatusConflict
	case abi.LimitExceeded:
		return http.StatusRequestEntityTooLarge
	case abi.RateLimited:
		return http.StatusTooManyRequests
	case abi.Unreachable, abi.SandboxGone, abi.PluginFault:
		return http.StatusBadGateway
	}
	return http.StatusInternalServerError
}
