package route

import (
	"slices"
	"strings"
)

// transportHeaders decide where a request goes, what it does or how its answer is
// framed. With Range or Accept-Encoding a plugin could have a secret sent back in a
// form that is not recognised.
var transportHeaders = []string{
	"host", "range", "if-range", "request-range", "accept-encoding", "accept-charset",
	"connection", "keep-alive", "upgrade", "te", "trailer", "transfer-encoding", "content-length", "expect",
	"forwarded", "x-host", "x-http-method", "x-http-method-override", "x-method-override", "x-rewrite-url",
}

var transportPrefixes = []string{"proxy-", "sec-websocket-", "x-forwarded-", "x-original-"}

// IsHeaderName reports whether name is fit to be a header's.
func IsHeaderName(name string) bool {
	return name != "" && len(name) <= 100 && strings.Trim(name, alphanumerics+"-_") == ""
}

// SameHeader compares names as the most lenient of servers do.
func SameHeader(a, b string) bool { return fold(a) == fold(b) }

func fold(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// IsTransportHeader reports whether a header is the host's alone: neither a plugin
// nor a manifest's credential may set it.
func IsTransportHeader(name string) bool {
	name = fold(name)
	return slices.Contains(transportHeaders, name) ||
		slices.ContainsFunc(transportPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// IsIdentityHeader reports whether a header says who is asking. With one of its own, a
// plugin could send the user's commands to somebody else's account.
func IsIdentityHeader(name string) bool {
	name = fold(name)
	return name == "authorization" || name == "cookie" || strings.HasPrefix(name, "impersonate-")
}
