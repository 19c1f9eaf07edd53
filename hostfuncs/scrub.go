package hostfuncs

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// scrubError is applied to every error that a plugin is given: a library's may quote
// what a server sent.
func (c *Call) scrubError(err error) *abi.Error {
	flat := abi.AsError(err)
	if host := c.scope.Sandbox.Host; host != nil {
		flat.Message, flat.Hint = host.Redact(flat.Message), host.Redact(flat.Hint)
	}
	return flat
}

// scrubHeaders drops cookies, which are secrets that the host has never heard of.
func (c *Call) scrubHeaders(header http.Header, secret string) map[string]string {
	scrubbed := map[string]string{}
	for name, values := range header {
		// A name has lost its letter case by now, and with it the redactor would miss a secret.
		name = strings.ToLower(name)
		if name != "set-cookie" && (secret == "" || !strings.Contains(name, strings.ToLower(secret))) {
			scrubbed[name] = c.scope.Sandbox.Host.Redact(strings.Join(values, ", "))
		}
	}
	delete(scrubbed, "content-length") // masking may change it
	return scrubbed
}

// scrubBody returns a response's body with known secrets masked, wherever it is split.
func (c *Call) scrubBody(request admitted, body io.Reader) io.Reader {
	s := &scrubber{request: request, from: body}
	s.redactor = c.scope.Sandbox.Host.Redactor(&s.masked)
	return s
}

type scrubber struct {
	request  admitted
	from     io.Reader
	redactor io.WriteCloser
	masked   bytes.Buffer
	err      error
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.masked.Len() == 0 && s.err == nil && len(p) > 0 {
		n, err := s.from.Read(p)
		_, _ = s.redactor.Write(p[:n]) // a Buffer cannot fail
		switch {
		case errors.Is(err, io.EOF):
			s.err = cmp.Or(s.redactor.Close(), io.EOF)
		case err != nil:
			// What the redactor holds back may be most of a secret, so it stays there.
			s.err = s.request.failed(err)
		}
	}
	if s.masked.Len() > 0 {
		return s.masked.Read(p)
	}
	return 0, s.err
}

// failed gives a network error its kind. The result does not wrap err, so that a
// broken connection's io.EOF can never pass for the end of a stream.
func (a admitted) failed(err error) error {
	if refusal, ok := errors.AsType[*abi.Error](err); ok {
		return refusal
	}
	return abi.Errorf(abi.Unreachable, "%s: %v", a, err).WithHint("check the URL, the network and HTTPS_PROXY")
}
