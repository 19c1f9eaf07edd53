package egress

import (
	"bytes"
	"cmp"
	"crypto/subtle"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
)

// MaskText takes the place of a credential that has no stand-in.
const MaskText = "[REDACTED]"

// A Masker keeps credentials out of what their service sends back. The zero value masks nothing.
//
// Whoever makes the request can have any guess echoed, and watch what becomes of it. So a masker knows no
// other secret, and neither what it passes on nor when depends on a partial match.
type Masker struct {
	credentials []forms
	longest     int
	// hasDelimiter is true if a credential holds a byte that usually ends a token.
	hasDelimiter bool
}

// forms are the ways in which one credential may be written.
type forms struct {
	all    []form
	filter *filter // nil if all data is searched
}

type form struct{ secret, replacement []byte }

// NewMasker returns a masker that puts [MaskText] in the place of each value.
func NewMasker(values ...string) (m Masker) {
	for _, value := range values {
		m.add(forms{all: []form{{[]byte(value), []byte(MaskText)}}})
	}
	return m
}

func (m *Masker) add(credential forms) {
	m.credentials = append(m.credentials, credential)
	for _, f := range credential.all {
		m.longest = max(m.longest, len(f.secret))
		m.hasDelimiter = m.hasDelimiter || slices.ContainsFunc(f.secret, endsToken)
	}
}

// Longest returns the length of the longest text that is masked.
func (m Masker) Longest() int { return m.longest }

// A span is where a credential is.
type span struct {
	start, end  int
	replacement []byte
}

// find returns every occurrence of a credential, in order, and perhaps more than once.
func (m Masker) find(data []byte) (found []span) {
	for _, credential := range m.credentials {
		for start, end := range credential.filter.suspects(data, m.longest) {
			for _, f := range credential.all {
				found = f.find(found, data[:end], start)
			}
		}
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return found
}

// find adds the occurrences in data[from:]. It compares a keyed rolling hash, because the time that
// bytes.Index takes shows how much of a guess is right.
func (f form) find(found []span, data []byte, from int) []span {
	key := rand.Uint64() | 1
	var want, hash, leaving uint64 = 0, 0, 1
	for _, b := range f.secret {
		want, leaving = want*key+uint64(b), leaving*key
	}
	for i := from; i < len(data); i++ {
		hash = hash*key + uint64(data[i])
		start := i + 1 - len(f.secret)
		if start > from {
			hash -= leaving * uint64(data[start-1])
		}
		if start >= from && hash == want && subtle.ConstantTimeCompare(data[start:i+1], f.secret) == 1 {
			found = append(found, span{start, i + 1, f.replacement})
		}
	}
	return found
}

// mask returns data up to limit with its credentials masked, and the rest as it is. A credential that
// spans the limit is masked whole.
func (m Masker) mask(data []byte, limit int) (masked, rest []byte) {
	done := 0
	for _, found := range m.find(data) {
		if found.start >= limit {
			break
		}
		switch {
		case found.start >= done:
			masked = append(append(masked, data[done:found.start]...), found.replacement...)
		case found.end > done && string(found.replacement) != MaskText: // a stand-in keeps the length
			masked = append(masked, found.replacement[done-found.start:]...)
		}
		done = max(done, found.end)
	}
	if done == 0 {
		return data[:limit], data[limit:]
	}
	limit = max(limit, done)
	return append(masked, data[done:limit]...), data[limit:]
}

// Bytes returns a whole message with its credentials masked, which may be data itself.
func (m Masker) Bytes(data []byte) []byte {
	masked, _ := m.mask(data, len(data))
	return masked
}

// Text is [Masker.Bytes] for a string.
func (m Masker) Text(text string) string { return string(m.Bytes([]byte(text))) }

// InName reports whether the name of a header, which has lost its letter case, holds a credential.
func (m Masker) InName(name string) bool {
	lower := []byte(strings.ToLower(name))
	for _, credential := range m.credentials {
		for _, f := range credential.all {
			if len(f.secret) <= len(lower) && (form{secret: bytes.ToLower(f.secret)}).find(nil, lower, 0) != nil {
				return true
			}
		}
	}
	return false
}

// releasable returns how much of a stream's data can be passed on before more has come. It looks only
// at the kinds of byte at the end: no credential goes on past a delimiter.
func (m Masker) releasable(data []byte) int {
	isDelimiter := endsToken
	if m.hasDelimiter {
		isDelimiter = isControl
	}
	end := len(data)
	for end > 0 && len(data)-end < m.longest-1 && !isDelimiter(data[end-1]) {
		end--
	}
	return end
}

func isControl(b byte) bool { return b < ' ' || b == 0x7f }

// endsToken is true of the bytes that lines, JSON and markup end with, and tokens do not hold.
func endsToken(b byte) bool { return b <= ' ' || b >= 0x7f || strings.IndexByte(`"',;<>[]{}`, b) >= 0 }

// Reader returns a stream with the credentials masked, wherever it is split. After an error other than
// [io.EOF], what was held back is dropped, since it may be most of a credential.
func (m Masker) Reader(from io.Reader) io.Reader {
	if m.credentials == nil {
		return from
	}
	return &maskedReader{masker: m, from: from}
}

type maskedReader struct {
	masker       Masker
	from         io.Reader
	masked, held []byte
	err          error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for len(r.masked) == 0 && r.err == nil && len(p) > 0 {
		if len(p) <= len(r.held) {
			r.masked = r.fill(make([]byte, len(r.held)+4<<10))
			continue
		}
		// The usual way copies nothing: what has no credential in it is p itself.
		masked := r.fill(p)
		if len(masked) > 0 && &masked[0] == &p[0] {
			return len(masked), nil
		}
		r.masked = masked
	}
	if len(r.masked) == 0 {
		return 0, r.err
	}
	n := copy(p, r.masked)
	r.masked = r.masked[n:]
	return n, nil
}

// fill reads once into buffer, after what was held back, and returns what can be passed on.
func (r *maskedReader) fill(buffer []byte) []byte {
	held := copy(buffer, r.held)
	n, err := r.from.Read(buffer[held:])
	data := buffer[:held+n]
	limit := r.masker.releasable(data)
	if errors.Is(err, io.EOF) {
		limit = len(data)
	}
	masked, rest := r.masker.mask(data, limit)
	r.held, r.err = append(r.held[:0], rest...), err
	return masked
}
