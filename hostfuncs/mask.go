package hostfuncs

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/manifest"
)

// A masker keeps a plugin's own credentials and kept secrets, and no other secret, out of what
// its service sends back.
//
// The credentials go first, in a pass of their own. A plugin that can have text of its choice kept
// would otherwise learn one a byte at a time, by seeing which text lengthens its mask.
type masker struct {
	credentials, kept            egress.Masker
	credentialValues, keptValues []string
}

func (s Scope) masker() masker {
	var values []string
	for _, name := range manifest.Credentials(s.Manifest) {
		if value, err := s.secret(name); err == nil { // any other is never sent
			values = append(values, value)
		}
	}
	return masker{credentials: egress.NewMasker(values...), credentialValues: values}
}

// withKept returns a masker for further secrets too.
func (m masker) withKept(values []string) masker {
	m.keptValues = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.keptValues, values))))
	m.kept = egress.NewMasker(m.keptValues...)
	return m
}

func (m masker) Text(text string) string  { return m.kept.Text(m.credentials.Text(text)) }
func (m masker) Bytes(data []byte) []byte { return m.kept.Bytes(m.credentials.Bytes(data)) }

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
		name = strings.ToLower(name)
		if name != "set-cookie" && !m.credentials.InName(name) && !m.kept.InName(name) {
			masked[name] = m.Text(strings.Join(values, ", "))
		}
	}
	delete(masked, "content-length") // masking may change it
	return masked
}

// body returns a response's body with the secrets masked.
func (m masker) body(request checkedRequest, body io.Reader) io.Reader {
	return responseBody{request, m.kept.Reader(m.credentials.Reader(body))}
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
