package gateway

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// encodingHeaders ask for a reply in a form that the gateway cannot search.
const encodingHeaders = `Sec-Websocket-Extensions Grpc-Accept-Encoding Connect-Accept-Encoding A-Im Accept-Charset`

// roundTrip sends a request with its credentials, and returns a response whose body gives none away.
// Its header and trailer have yet to be masked.
func (h *openedHost) roundTrip(transport http.RoundTripper, request *http.Request) (*http.Response, error) {
	for name := range strings.FieldsSeq(encodingHeaders) {
		request.Header.Del(name)
	}
	wanted := widenRange(request.Header, int64(h.masker.Longest()))
	takesGzip := acceptsGzip(request.Header)
	request.Header.Set("Accept-Encoding", "identity")
	if takesGzip && wanted == nil {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	for _, credential := range h.credentials {
		credential.AddTo(request.Header)
	}

	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if err := h.maskBody(response, wanted, takesGzip); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

func (h *openedHost) maskBody(response *http.Response, wanted *byteRange, takesGzip bool) (err error) {
	header := response.Header
	if response.StatusCode == http.StatusSwitchingProtocols {
		if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
			return errEncoded
		}
		return nil
	}

	isPart := response.StatusCode == http.StatusPartialContent
	encoding := strings.ToLower(strings.Join(header.Values("Content-Encoding"), ","))
	hasNoBody := response.Body == http.NoBody || response.Request.Method == http.MethodHead
	var body io.Reader
	switch {
	case !hasNoBody && isInChosenCharset(response):
		return errEncoded
	case encoding == "" && isGRPC(header) && response.ProtoMajor == 2 && !isPart:
		body = &grpcMessages{from: response.Body, masker: h.masker}
	case encoding == "" || encoding == "identity" || hasNoBody:
		body = h.masker.Reader(response.Body)
	case encoding != "gzip" || isPart:
		return errEncoded
	case takesGzip:
		body = h.masker.Reader(&gunzipped{from: response.Body})
		header.Del("Content-Encoding")
		header.Del("Content-Length")
		response.ContentLength = -1
	default:
		// It is stored so, and the client wants those very bytes.
		body = h.masker.Reader(newCheckedGzip(response.Body, h.masker))
	}
	if isPart {
		if body, err = wanted.narrow(response, body); err != nil {
			return err
		}
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return nil
}

var errEncoded = errors.New("its reply is in an encoding that could hide a credential")

// isInChosenCharset finds a reply that a request has had written otherwise than in ASCII, as in UTF-16. A
// file that is stored so passes.
func isInChosenCharset(response *http.Response) bool {
	asked := response.Request.Header
	choice := strings.Join(slices.Concat(asked["Accept"], asked["Content-Type"]), ",")
	_, charset, _ := strings.Cut(strings.ToLower(response.Header.Get("Content-Type")), "charset=")
	if charset == "" || !strings.Contains(strings.ToLower(choice), "charset") {
		return false
	}
	for name := range strings.FieldsSeq(asciiCharsets) {
		if strings.HasPrefix(strings.TrimPrefix(charset, `"`), name) {
			return false
		}
	}
	return true
}

// asciiCharsets start the names of those in which ASCII stays as it is.
const asciiCharsets = `utf-8 utf8 us-ascii ascii iso-8859- latin windows-125 gb big5 euc- shift_jis`

func acceptsGzip(header http.Header) bool {
	for choice := range strings.SplitSeq(strings.Join(header.Values("Accept-Encoding"), ","), ",") {
		name, weight, isWeighed := strings.Cut(strings.ToLower(strings.ReplaceAll(choice, " ", "")), ";q=")
		if name == "gzip" {
			return !isWeighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
