package gateway

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// A byteRange is the part of a file that a client asked for. A part of a credential cannot be recognised,
// so the server is asked for a margin on both sides, which is cut off after masking.
type byteRange struct {
	// first is negative for that many bytes at the end. last is math.MaxInt64 for all the rest.
	first, last int64
	margin      int64
}

// widenRange adds the margin to a request for one range. Any other is sent without its Range, and so gets
// the whole file, as from any server that ignores them.
func widenRange(header http.Header, margin int64) *byteRange {
	text, isBytes := strings.CutPrefix(strings.Join(header.Values("Range"), ","), "bytes=")
	header.Del("Range")
	header.Del("Request-Range") // an older name
	from, to, hasDash := strings.Cut(strings.TrimSpace(text), "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	r := &byteRange{first: int64(first), last: math.MaxInt64, margin: margin}
	switch {
	case !isBytes || !hasDash:
		return nil
	case from == "" && lastErr == nil && last > 0:
		r.first = -int64(last)
		header.Set("Range", fmt.Sprintf("bytes=%d", r.first-margin))
	case firstErr == nil && to == "":
		header.Set("Range", fmt.Sprintf("bytes=%d-", max(0, r.first-margin)))
	case firstErr == nil && lastErr == nil && first <= last:
		r.last = int64(last)
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", max(0, r.first-margin), r.last+margin))
	default:
		return nil
	}
	return r
}

var errRange = errors.New("its reply is a range that was not asked for, and could hold part of a credential")

// narrow turns a partial response into the one that the client asked for, and returns its body.
func (r *byteRange) narrow(response *http.Response, body io.Reader) (io.Reader, error) {
	header := response.Header
	var start, end int64
	var total string
	_, err := fmt.Sscanf(header.Get("Content-Range"), "bytes %d-%d/%s", &start, &end, &total)
	if err != nil || r == nil {
		return nil, errRange
	}
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil {
		size = math.MaxInt64 // it is not known
	}
	first, last := r.first, min(r.last, end)
	if first < 0 {
		first = max(0, end+1+first)
	}
	// A server may send less than it was asked for, and then the margin is part of that.
	if end < size-1 {
		last = min(last, end-r.margin)
	}
	// They are digests of the wider range.
	header.Del("Content-Md5")
	header.Del("Content-Digest")

	switch {
	case first >= size:
		response.StatusCode, response.ContentLength = http.StatusRequestedRangeNotSatisfiable, 0
		header.Set("Content-Range", "bytes */"+total)
		header.Set("Content-Length", "0")
		return http.NoBody, nil
	case start < 0 || start > max(0, first-r.margin) || last < first:
		return nil, errRange
	}
	response.ContentLength = last + 1 - first
	header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, total))
	header.Set("Content-Length", fmt.Sprint(response.ContentLength))
	if response.Request.Method == http.MethodHead {
		return body, nil
	}
	if _, err := io.CopyN(io.Discard, body, first-start); err != nil {
		return nil, err
	}
	return &drained{io.LimitedReader{R: body, N: response.ContentLength}}, nil
}

// drained reads the margin after a range too, so that the server's connection can be used again.
type drained struct{ io.LimitedReader }

func (d *drained) Read(p []byte) (int, error) {
	if d.N == 0 {
		_, _ = io.CopyN(io.Discard, d.R, bufferSize) // the client has all that it wanted
	}
	return d.LimitedReader.Read(p)
}
