package hostfuncs

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/manifest"
)

// A masker keeps a plugin's own credentials, and no other secret, out of what its service sends back.
type masker struct{ egress.Masker }

func (s Scope) masker() masker {
	var values []string
	for _, name := range manifest.Credentials(s.Manifest) {
		if value, err := s.secret(name); err == nil { // any other is never sent
			values = append(values, value)
		}
	}
	return masker{egress.NewMasker(values...)}
}

// error is applied to every error that a plugin is given: a library's may quote what a
// server sent.
func (m masker) error(err error) *abi.Error {
	flat := abi.AsError(err)
	flat.Message, flat.Hint = m.Text(flat.Message), m.Text(flat.Hint)
	return flat
}

// headers drops cookies, which are secrets that the host has never heard of.
func (m masker) headers(header http.Header) map[string]string {
	masked := map[string]string{}
	for name, values := range header {
		if name = strings.ToLower(name); name != "set-cookie" && !m.InName(name) {
			masked[name] = m.Text(strings.Join(values, ", "))
		}
	}
	delete(masked, "content-length") // masking may change it
	return masked
}

// body returns a response's body with the credentials masked.
func (m masker) body(request checkedRequest, body io.Reader) io.Reader {
	return responseBody{request, m.Reader(body)}
}

// A responseBody gives network errors their kind.
type responseBody struct {
	request checkedRequest
	from    io.Reader
}

func (b responseBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, io.EOF):
		return n, io.EOF
	}
	return n, b.request.failed(err)
}
