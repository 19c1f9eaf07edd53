package hostfuncs

import (
	"bytes"
	"cmp"
	"crypto/subtle"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
)

const (
	maskText = "[REDACTED]"
	// minCredential is the length below which a credential could be guessed whole.
	minCredential = 8
)

// A masker keeps a plugin's own credentials out of what its service sends back.
//
// The plugin can have any guess echoed, and watch what becomes of it. So a masker knows no
// other secret, and neither what it passes on nor when depends on a partial match.
type masker [][]byte

func (s Scope) masker() (credentials masker) {
	for _, name := range manifest.Credentials(s.Manifest) {
		if value, err := s.secret(name); err == nil { // any other is never sent
			credentials = append(credentials, []byte(value))
		}
	}
	return credentials
}

// A span is where a credential is.
type span struct{ start, end int }

// find returns every occurrence of a credential, in order. It compares a keyed rolling hash,
// because the time that bytes.Index takes shows how much of a guess is right.
func (s masker) find(data []byte) (found []span) {
	for _, credential := range s {
		key := rand.Uint64() | 1
		var want, hash, leaving uint64 = 0, 0, 1
		for _, b := range credential {
			want, leaving = want*key+uint64(b), leaving*key
		}
		for i, b := range data {
			hash = hash*key + uint64(b)
			start := i + 1 - len(credential)
			if start > 0 {
				hash -= leaving * uint64(data[start-1])
			}
			if start >= 0 && hash == want && subtle.ConstantTimeCompare(data[start:i+1], credential) == 1 {
				found = append(found, span{start, i + 1})
			}
		}
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return found
}

// mask returns data up to limit with its credentials masked, and the rest as it is. A
// credential that spans the limit is masked whole.
func (s masker) mask(data []byte, limit int) (masked, rest []byte) {
	done := 0
	for _, found := range s.find(data) {
		if found.start >= limit {
			break
		}
		if found.start >= done {
			masked = append(append(masked, data[done:found.start]...), maskText...)
		}
		done = max(done, found.end)
	}
	limit = max(limit, done)
	return append(masked, data[done:limit]...), data[limit:]
}

func (s masker) text(text string) string {
	masked, _ := s.mask([]byte(text), len(text))
	return string(masked)
}

// releasable returns how much of a stream's data can be passed on before more has come. It looks
// only at the kinds of byte at the end: no credential goes on past a delimiter.
func (s masker) releasable(data []byte) int {
	isDelimiter, longest := endsToken, 0
	for _, credential := range s {
		longest = max(longest, len(credential))
		if slices.ContainsFunc(credential, endsToken) {
			isDelimiter = isControl
		}
	}
	end := len(data)
	for end > 0 && len(data)-end < longest-1 && !isDelimiter(data[end-1]) {
		end--
	}
	return end
}

func isControl(b byte) bool { return b < ' ' || b == 0x7f }

// endsToken is true of the bytes that lines, JSON and markup end with, and tokens do not hold.
func endsToken(b byte) bool { return b <= ' ' || b >= 0x7f || strings.IndexByte(`"',;<>[]{}`, b) >= 0 }

// error is applied to every error that a plugin is given: a library's may quote what a
// server sent.
func (s masker) error(err error) *abi.Error {
	flat := abi.AsError(err)
	flat.Message, flat.Hint = s.text(flat.Message), s.text(flat.Hint)
	return flat
}

// headers drops cookies, which are secrets that the host has never heard of.
func (s masker) headers(header http.Header) map[string]string {
	// A name has lost its letter case by now.
	var inNames masker
	for _, credential := range s {
		inNames = append(inNames, bytes.ToLower(credential))
	}
	masked := map[string]string{}
	for name, values := range header {
		if name = strings.ToLower(name); name != "set-cookie" && inNames.find([]byte(name)) == nil {
			masked[name] = s.text(strings.Join(values, ", "))
		}
	}
	delete(masked, "content-length") // masking may change it
	return masked
}

// body returns a response's body with the credentials masked, wherever it is split.
func (s masker) body(request checkedRequest, body io.Reader) io.Reader {
	return &maskedBody{masker: s, request: request, from: body}
}

type maskedBody struct {
	masker       masker
	request      checkedRequest
	from         io.Reader
	masked, held []byte
	err          error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for len(b.masked) == 0 && b.err == nil && len(p) > 0 {
		n, err := b.from.Read(p)
		b.held = append(b.held, p[:n]...)
		limit := b.masker.releasable(b.held)
		switch {
		case errors.Is(err, io.EOF):
			b.err, limit = io.EOF, len(b.held)
		case err != nil:
			b.err = b.request.failed(err) // what is held may be most of a credential, so it stays
		}
		b.masked, b.held = b.masker.mask(b.held, limit)
	}
	if len(b.masked) == 0 {
		return 0, b.err
	}
	n := copy(p, b.masked)
	b.masked = b.masked[n:]
	return n, nil
}
