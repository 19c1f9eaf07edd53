// Package remote fetches plugins over https and from OCI registries, and pushes them to
// registries. It is apart from package plugins so that an embedder need not link it.
package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
)

// patience bounds a whole transfer. The largest plugin then needs about 1 Mbit/s.
const patience = 10 * time.Minute

// Progress is told how many bytes have come, and of how many; that is -1 if it is not known.
type Progress func(done, total int64)

// Fetch reads a plugin and its signature from an https:// or oci:// address, or else
// from a file or folder. progress may be nil.
func Fetch(ctx context.Context, host backend.Host, source string, progress Progress) (*plugins.File, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch scheme, _, isURL := strings.Cut(source, "://"); {
	case !isURL:
		return plugins.Read(source)
	case strings.EqualFold(scheme, "oci"):
		return pull(ctx, host, source, progress)
	}
	return download(ctx, source, progress)
}

func download(ctx context.Context, source string, progress Progress) (*plugins.File, error) {
	address, err := url.Parse(source)
	if err != nil || address.User != nil {
		return nil, abi.Errorf(abi.Invalid, "the address is malformed, or holds a user or password").
			WithHint("download the file yourself, or use a registry and `docker login`")
	}
	module, err := get(ctx, *address, plugins.MaxSize, progress)
	if err != nil {
		return nil, err
	}
	beside := *address
	beside.Path += plugins.SignatureSuffix
	if beside.RawPath != "" {
		beside.RawPath += plugins.SignatureSuffix
	}
	signature, err := get(ctx, beside, plugins.MaxSignatureSize, nil)
	// Object stores answer 403 for what they lack, and some sites a page of their own.
	if kind := abi.AsError(err); kind != nil && kind.Kind == abi.Unreachable {
		return nil, err
	}
	if !strings.Contains(string(signature), "trusted comment:") {
		signature = nil
	}
	return plugins.Parse(shown(*address), module, signature)
}

// shown leaves out the query, which may hold a token.
func shown(address url.URL) string {
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	return address.String()
}

func get(ctx context.Context, address url.URL, limit int64, progress Progress) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "the address is malformed")
	}
	response, err := newClient(address.Hostname()).Do(request)
	if err != nil {
		return nil, failure(shown(address), err)
	}
	defer response.Body.Close()
	if status := response.StatusCode; status != http.StatusOK {
		kind := abi.Invalid
		if status >= 500 || status == http.StatusTooManyRequests {
			kind = abi.Unreachable
		}
		return nil, abi.Errorf(kind, "%s answered %d %s", shown(address), status, http.StatusText(status)).WithHint("check the address")
	}
	return readAll(shown(address), response.Body, response.ContentLength, limit, progress)
}

func readAll(source string, body io.Reader, total, limit int64, progress Progress) ([]byte, error) {
	tooLarge := abi.Errorf(abi.LimitExceeded, "%s is larger than the limit of %d bytes", source, limit)
	if total > limit {
		return nil, tooLarge
	}
	data, err := io.ReadAll(&counter{Reader: io.LimitReader(body, limit+1), total: total, progress: progress})
	switch {
	case err != nil:
		return nil, failure(source, err)
	case int64(len(data)) > limit:
		return nil, tooLarge
	}
	return data, nil
}

type counter struct {
	io.Reader
	done, total int64
	progress    Progress
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.done += int64(n); c.progress != nil {
		c.progress(c.done, c.total)
	}
	return n, err
}

func failure(source string, err error) error {
	if refusal, ok := errors.AsType[*abi.Error](err); ok {
		return refusal
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // without the query
	}
	return abi.Errorf(abi.Unreachable, "%s: %.300s", source, err.Error()).WithHint("check the address and the network, and try again")
}

// newClient returns a client for the host that the user named.
func newClient(host string) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: 15 * time.Second, ResponseHeaderTimeout: time.Minute, DisableKeepAlives: true}
	return &http.Client{Transport: encrypted{transport, isLoopback(host)}}
}

// encrypted refuses plain http wherever a redirect or a registry may lead, except between
// the user's own programs on this machine.
type encrypted struct {
	next  http.RoundTripper
	local bool
}

func (e encrypted) RoundTrip(request *http.Request) (*http.Response, error) {
	if u := request.URL; u.Scheme != "https" && (u.Scheme != "http" || !e.local || !isLoopback(u.Hostname())) {
		return nil, abi.Errorf(abi.Denied, "%.200s is not an https address", shown(*u)).
			WithHint("use https://, oci://, a file or a folder; plain http is for loopback only")
	}
	return e.next.RoundTrip(request)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
